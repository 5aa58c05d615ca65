/* A snapshot is the memory of a machine that has just booted, with holes where that is zero, and
 * then the state of its devices. It is taken in a jail with nothing of the user's in it. */
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "backends/base/units.h"
#include "backends/microvm/internal.h"
#include "backends/microvm/protocol.h"
#include "backends/runtime/jail/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, CHUNK = 64 * PAGE };

static bool copy_chunk(const char *chunk, size_t length, int to, off_t offset)
{
    for (size_t at = 0; at < length; at += PAGE) {
        size_t size = length - at < PAGE ? length - at : PAGE;
        if (!bytes_are_zero(chunk + at, size) &&
            (lseek(to, offset + (off_t)at, SEEK_SET) < 0 || !fd_write_all(to, chunk + at, size)))
            return false;
    }
    return true;
}

static bool copy_sparsely(struct arena *arena, int from, int to)
{
    char *chunk = arena_alloc(arena, CHUNK);
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        ssize_t got = pread(from, chunk, CHUNK, at);
        if (got <= 0 || !copy_chunk(chunk, (size_t)got, to, at))
            return false;
        at += got;
    }
    return errno == ENXIO && ftruncate(to, lseek(from, 0, SEEK_END)) == 0;
}

static bool boot_and_save(const struct vm *vm, struct shape shape, int memory,
                          struct result *result)
{
    const struct policy policy = own_job_policy();
    struct command command = {.argv = (const char *[]){"none", NULL}};
    struct result saved = {.status = STATUS_ERROR};
    if (isatty(STDERR_FILENO))
        command.progress = text_format(vm->arena, "booting a guest of %s and %u CPU%s, once",
                                       units_size(vm->arena, shape.memory_bytes), shape.cpus,
                                       shape.cpus == 1 ? "" : "s");
    own_job_run(vm, &(struct launch){BRIDGE_SAVE, shape, NULL, memory}, &policy, command, &saved);
    if (result_exit_code(&saved) == 0)
        return true;
    result->error = saved.error;
    result_take_interruption(result, &saved);
    return false;
}

static bool make(const struct vm *vm, struct shape shape, const char *name, struct result *result)
{
    auto_fd memory = memfd_create("memory", MFD_CLOEXEC);
    auto_fd draft = store_draft(vm->store);
    if (memory < 0 || draft < 0 || ftruncate(memory, (off_t)shape.memory_bytes) < 0)
        return fail_errno(&result->error, "cannot make room for the guest's snapshot");
    return boot_and_save(vm, shape, memory, result) &&
           ((copy_sparsely(vm->arena, memory, draft) && store_commit(vm->store, draft, name)) ||
            fail_errno(&result->error, "cannot keep the guest's snapshot"));
}

static int open_held(const struct vm *vm, const char *name)
{
    struct stat info;
    auto_fd file = openat(vm->store, name, O_RDONLY | O_CLOEXEC);
    if (file < 0 || flock(file, LOCK_SH) < 0 || fstat(file, &info) < 0 || info.st_nlink == 0)
        return -1;
    /* The time of its last use. */
    futimens(file, NULL);
    return fd_take(&file);
}

/* Returns the snapshot, locked against removal, or -1. */
static int open_or_make(const struct vm *vm, struct launch *launch, struct result *result)
{
    const char *name =
        text_format(vm->arena, "%s-%ju-%u" SNAPSHOT_SUFFIX, vm->stamp,
                    (uintmax_t)(launch->shape.memory_bytes / MIB), launch->shape.cpus);
    int file = open_held(vm, name);
    if (file < 0) {
        /* While a new guest is being tested, the lock is held and the old guest is still wanted. */
        auto_fd lock = vm->testing ? -1 : record_lock(vm, &result->error);
        if ((!vm->testing && lock < 0) ||
            ((file = open_held(vm, name)) < 0 && !make(vm, launch->shape, name, result)))
            return -1;
        if (file < 0 && (file = open_held(vm, name)) < 0)
            error_set_errno(&result->error, "cannot open the guest's snapshot");
        /* Another prepare may have replaced the record meanwhile. */
        struct vm now = *vm;
        struct error unused;
        bool present;
        if (!vm->testing && record_read(&now, &present, &unused) && present &&
            qemu_stamp(&now, &unused))
            record_sweep(&now);
    }
    launch->snapshot = path_link_target(vm->arena, AT_FDCWD, fd_name(file).path);
    return file;
}

bool vm_start(const struct vm *vm, struct jail *jail, int *snapshot, struct result *result)
{
    const struct policy *policy = jail->plan->policy;
    struct launch launch = {.mode = policy->snapshot ? BRIDGE_RESTORE : BRIDGE_BOOT,
                            .shape = qemu_shape(policy),
                            .memory = -1};
    return (!policy->snapshot || (*snapshot = open_or_make(vm, &launch, result)) >= 0) &&
           vm_launch(vm, &launch, jail, result);
}
