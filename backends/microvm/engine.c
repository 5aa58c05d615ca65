/* Puts the bridge and QEMU in the jail. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/units.h"
#include "backends/microvm/descriptors.h"
#include "backends/microvm/internal.h"
#include "backends/microvm/protocol.h"
#include "backends/microvm/tunnel/endpoint.h"
#include "backends/runtime/guest/job.h"
#include "backends/runtime/jail/jail.h"
#include "backends/runtime/network/egress.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* For the machine to be up, in seconds. Each is short of LONGEST_START, so that it is the bridge
 * that gives up, with the console to show. */
enum { BOOT_TIME = 55, KVM_TRIAL_TIME = 15, RESTORE_TIME = 20 };
enum { LARGEST_KERNEL = 512 << 20 };

struct emulation {
    struct engine engine;
    const struct vm *vm;
    const struct launch *launch;
};

static bool write_job(struct engine *engine, struct jail *jail, struct error *error)
{
    struct plan *plan = &jail->plan;
    struct guest_job job;
    if (!guest_job_plan(&job, jail, error))
        return false;
    job.writable = plan_writable_places(plan);
    job.runnable = plan_runnable_places(plan);
    job.settings.restricts_programs = plan->restricts_programs;
    for_each (mount, &plan->mounts) {
        struct strings *list = mount->kind == MOUNT_SOCKET  ? &job.endpoints
                               : mount->kind == MOUNT_RW    ? &job.shared
                               : mount->kind == MOUNT_ALIAS ? &job.aliases
                                                            : NULL;
        if (list)
            vector_push(plan->arena, list, mount->target);
    }
    job.settings.has_allowlist = plan->policy->network == NETWORK_ALLOWLIST;
    for (size_t i = 0; plan->egress && i < plan->egress->endpoints.count; i++)
        vector_push(plan->arena, &job.endpoints, plan->egress->endpoints.items[i]);
    for_each (ports, &plan->policy->published) {
        const char *endpoint = text_format(plan->arena, "127.0.0.1:%u", ports->inside);
        if (!strings_contain(&job.published, endpoint))
            vector_push(plan->arena, &job.published, endpoint);
    }
    if (job.endpoints.count > MOST_LISTENERS)
        return fail(error, "a microVM can be granted at most %d sockets and ports", MOST_LISTENERS);
    return (engine->guest_job = guest_job_write(&job, plan->arena, error)) >= 0;
}

/* Where the name no longer leads to the file, the bridge feeds it instead. */
static bool show_input(struct jail *jail, struct error *error)
{
    const struct input *input = &jail->streams.input;
    struct stat info;
    return !input->path || stat(input->path, &info) < 0 || !same_file(&info, &input->info) ||
           engine_show(&jail->plan, input->path, VM_INPUT, error);
}

static bool configure(struct engine *engine, struct jail *jail, struct error *error)
{
    static const char *const environment[] = {"BX_SANDBOX=microvm", NULL};
    const struct vm *vm = ((struct emulation *)engine)->vm;
    const struct launch *launch = ((struct emulation *)engine)->launch;
    struct plan *plan = &jail->plan;
    struct vm inside = *vm;
    if (!write_job(engine, jail, error) || !show_input(jail, error))
        return false;
    /* The guest's root is copied from the jail's before the engine's own files are mounted. */
    vector_push(plan->arena, &plan->mounts, {.kind = MOUNT_GUEST_ROOT, .target = GUEST_ROOT});
    vector_push(plan->arena, &plan->files,
                {.path = VM_PRELOAD,
                 .content = (const char *)microvm_preload,
                 .size = microvm_preload_size});
    /* QEMU finds its firmware from its own place. */
    inside.qemu = path_below(vm->qemu, "/usr") ? vm->qemu : VM_QEMU;
    if (!engine_show_self(plan, error) ||
        (inside.qemu != vm->qemu && !engine_show(plan, vm->qemu, VM_QEMU, error)) ||
        (launch->snapshot && !engine_show(plan, launch->snapshot, VM_SNAPSHOT, error)))
        return false;
    int seconds = launch->snapshot                 ? RESTORE_TIME
                  : vm->testing && vm_uses_kvm(vm) ? KVM_TRIAL_TIME
                                                   : BOOT_TIME;
    struct strings argv =
        text_split(plan->arena,
                   text_format(plan->arena, ENGINE_SELF " " BRIDGE_SUBCOMMAND " %s %ju %d",
                               launch->mode, (uintmax_t)launch->shape.memory_bytes, seconds),
                   " ");
    qemu_arguments(&inside, launch->shape, launch->mode, &argv);
    jail->argv = argv.items;
    jail->environment = environment;
    return true;
}

static int open_kvm(const struct vm *vm, struct error *error)
{
    int kvm = open(vm_uses_kvm(vm) ? "/dev/kvm" : "/dev/null", O_RDWR | O_CLOEXEC);
    if (kvm < 0) {
        error_set_errno(error, "cannot open /dev/kvm");
        error_advise(error, "join the group kvm, or make the guest again with `bx vm prepare`");
    }
    return kvm;
}

/* A copy, since a descriptor for the store's own file could be opened again for writing. */
static int open_kernel(const struct vm *vm, struct error *error)
{
    auto_arena arena = {0};
    size_t size = 0;
    auto_fd file = openat(vm->store, text_format(&arena, "%s.vmlinuz", vm->record.kernel),
                          O_RDONLY | O_CLOEXEC);
    const char *bytes = file < 0 ? NULL : fd_read_all(&arena, file, LARGEST_KERNEL, &size);
    auto_fd copy = bytes ? memfd_create("kernel", MFD_CLOEXEC) : -1;
    if (copy >= 0 && fd_write_all(copy, bytes, size))
        return fd_take(&copy);
    error_set_errno(error, "cannot read the guest's kernel");
    error_advise(error, "make it again with `bx vm prepare`");
    return -1;
}

/* Memory that the guest has once used stays with it, so on the host its files come on top of its
 * peak. In the guest, the two together are held to the limit. A booting machine also writes all of
 * its kernel's memory. */
static uint64_t extra_memory(const struct launch *launch, const struct policy *policy)
{
    uint64_t files = policy->disk_bytes;
    for_each (grant, &policy->grants)
        files += grant->size;
    return 192 * MIB + MIN(files, policy->memory_bytes) +
           (launch->snapshot ? 0 : 256 * MIB + launch->shape.memory_bytes / 32);
}

bool engine_run(const struct vm *vm, const struct launch *launch, const struct job *job,
                struct result *result)
{
    struct error *error = &result->error;
    bool boots = !launch->snapshot;
    auto_fd kvm = open_kvm(vm, error);
    auto_fd kernel = kvm >= 0 && boots ? open_kernel(vm, error) : -1;
    auto_fd initramfs = kernel >= 0 ? initramfs_build(vm, error) : -1;
    if (kvm < 0 || (boots && initramfs < 0))
        return false;
    /* QEMU has a pool of 64 threads for 9p. */
    struct emulation emulation = {
        .engine = {.name = "QEMU",
                   .configure = configure,
                   .has_guest = true,
                   .is_machine = true,
                   .guest_job = -1,
                   .extra_memory = extra_memory(launch, job->policy),
                   .extra_tasks = 96 + launch->shape.cpus,
                   .descriptors = {kvm, kernel, initramfs, launch->memory},
                   .descriptor_count = !boots               ? 1
                                       : launch->memory < 0 ? 3
                                                            : 4},
        .vm = vm,
        .launch = launch};
    bool ran = jail_run(job, microvm_backend.name, &emulation.engine, result);
    fd_close(&emulation.engine.guest_job);
    return ran;
}

struct job engine_own_job(const struct vm *vm, struct policy *policy, const char *const *argv)
{
    *policy = (struct policy){.uid = 10001,
                              .gid = 10001,
                              .workspace = WORKSPACE_NONE,
                              .pids = 16,
                              .disk_bytes = MIB,
                              .timeout_ms = 60000,
                              .output_bytes = KIB,
                              .snapshot = true};
    return (struct job){.arena = vm->arena,
                        .policy = policy,
                        .id = job_new_id(vm->arena),
                        .argv = argv,
                        .capture = true,
                        .no_input = true};
}
