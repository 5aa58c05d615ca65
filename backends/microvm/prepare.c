/* bx vm prepare, status and remove. The old guest stays in use until the new one has passed. */
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "backends/base/tree.h"
#include "backends/base/units.h"
#include "backends/microvm/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

/* That the device opens proves nothing: under some hypervisors it does, and no kernel boots. */
static const char *kvm_obstacle(struct arena *arena)
{
    char processor[16384];
    if (access("/dev/kvm", R_OK | W_OK) < 0)
        return text_format(arena, "/dev/kvm: %s%s", strerror(errno),
                           errno == EACCES ? "; join the group kvm" : "");
    file_read_start(AT_FDCWD, "/proc/cpuinfo", processor, sizeof processor);
    if (!strstr(processor, " vmx ") && !strstr(processor, " svm "))
        return "the processor has neither vmx nor svm";
    return NULL;
}

/* Starts from the snapshot, as every run will, and tries a program of the host's, a file, and an
 * exit status. */
static bool self_test(struct vm *vm, const struct vm_request *request, struct error *error)
{
    struct policy policy = own_job_policy();
    const char *const argv[] = {"/bin/sh", "-c",
                                "echo $BX_SANDBOX >/tmp/file && cat /tmp/file; exit 42", NULL};
    struct result result = {.status = STATUS_ERROR};
    policy.memory_bytes = GIB;
    policy.millicores = 1000;
    request->say(text_format(vm->arena, "booting it on %s, and testing it",
                             vm_uses_kvm(vm) ? "KVM" : "software emulation"));
    if (!qemu_stamp(vm, error))
        return false;
    own_job_run(vm, NULL, &policy, (struct command){.argv = argv}, &result);
    /* Nothing is half written now, so an interrupt may end bx. */
    if (result.status == STATUS_SIGNALED && result.forwarded_signal)
        raise(result.signal);
    if (result_exit_code(&result) == 42 && result.out.length == strlen("microvm\n"))
        return true;
    *error = result.error;
    if (!*error->message)
        error_set(error, "the self-test ended with status %d: %.*s", result_exit_code(&result),
                  (int)result.err.length, result.err.bytes ? result.err.bytes : "");
    return false;
}

static bool choose_accelerator(struct vm *vm, const struct vm_request *request, struct error *error)
{
    struct vm_record *record = &vm->record;
    record->accelerator = request->accelerator ? request->accelerator : ACCELERATOR_KVM;
    record->why_not_kvm = !request->accelerator ? kvm_obstacle(vm->arena)
                          : vm_uses_kvm(vm)     ? NULL
                                                : "it was not asked for";
    if (!record->why_not_kvm) {
        if (self_test(vm, request, error))
            return true;
        if (request->accelerator && kvm_obstacle(vm->arena))
            error_advise(error, "%s; leave out --accelerator", kvm_obstacle(vm->arena));
        if (request->accelerator)
            return false;
        record->why_not_kvm = text_format(vm->arena, "%.300s", error->message);
    }
    if (!request->accelerator)
        request->say(text_format(vm->arena, "not using KVM: %s", record->why_not_kvm));
    record->accelerator = ACCELERATOR_TCG;
    return self_test(vm, request, error);
}

/* Removes the files that the record does not name. A record that cannot be read names none. */
static void tidy(const struct vm *vm)
{
    struct vm recorded = {.arena = vm->arena, .store = vm->store, .qemu = vm->qemu};
    struct error unused;
    bool present;
    if (record_read(&recorded, &present, &unused) && present)
        qemu_stamp(&recorded, &unused);
    record_sweep(&recorded);
}

bool vm_prepare(struct arena *arena, const struct vm_request *request, struct error *error)
{
    struct vm vm = {.arena = arena, .testing = true};
    if (!qemu_find(&vm, error))
        return false;
    auto_fd store = vm.store = store_require(arena, USER_DATA, VM_STORE, "the guest", error);
    auto_fd lock = store < 0 ? -1 : record_lock(&vm, error);
    if (lock < 0)
        return false;
    tidy(&vm);
    bool made = kernel_obtain(&vm, request, error) && choose_accelerator(&vm, request, error) &&
                record_write(&vm, error);
    tidy(&vm);
    if (!made && strstr(error->remedy, "bx doctor"))
        error_advise(error,
                     "the kernel needs virtio-mmio, virtio-console and 9p; see bx-backends(7)");
    return made;
}

bool vm_status(struct arena *arena, struct vm_status *status, struct error *error)
{
    struct vm vm = {.arena = arena};
    struct error unused;
    *status =
        (struct vm_status){.directory = path_in_user_directory(arena, USER_DATA, "bx/" VM_STORE),
                           .qemu = qemu_find(&vm, &unused) ? vm.qemu : NULL};
    if (!status->directory || !path_exists(status->directory))
        return true;
    auto_fd store = vm.store = store_require(arena, USER_DATA, VM_STORE, "the guest", error);
    if (store < 0 || !record_read(&vm, &status->prepared, error) ||
        (status->prepared && vm.qemu && !qemu_stamp(&vm, error)))
        return false;
    status->record = vm.record;
    auto_dir dir = dir_open(store, ".");
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        struct stat info;
        status->snapshots += vm.stamp && text_after(entry->d_name, vm.stamp);
        if (fstatat(store, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0)
            status->bytes += (uint64_t)info.st_blocks * S_BLKSIZE;
    }
    return true;
}

bool vm_remove(struct arena *arena, struct error *error)
{
    struct vm vm = {.arena = arena};
    const char *directory = path_in_user_directory(arena, USER_DATA, "bx/" VM_STORE);
    if (!directory || !path_exists(directory))
        return true;
    auto_fd store = vm.store = store_require(arena, USER_DATA, VM_STORE, "the guest", error);
    auto_fd lock = store < 0 ? -1 : record_lock(&vm, error);
    if (lock < 0)
        return false;
    /* The record goes first. A run keeps the snapshot that it has mounted. */
    if (!tree_remove(store, VM_RECORD))
        return fail_errno(error, "cannot remove the guest");
    auto_dir dir = dir_open(store, ".");
    for (const struct dirent *entry; dir && (entry = dir_next(dir));)
        if (!tree_remove(store, entry->d_name))
            return fail_errno(error, "cannot remove %s/%s", directory, entry->d_name);
    return true;
}
