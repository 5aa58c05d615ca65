/* Puts the bridge and QEMU in the jail. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/units.h"
#include "backends/microvm/descriptors.h"
#include "backends/microvm/internal.h"
#include "backends/microvm/protocol.h"
#include "backends/microvm/tunnel/endpoint.h"
#include "backends/runtime/guest/host.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* For the machine to be up, in seconds. Each is short of LONGEST_START, so that it is the bridge
 * that gives up, with the console to show. */
enum { BOOT_TIME = 55, KVM_TRIAL_TIME = 15, RESTORE_TIME = 20 };
enum { LARGEST_KERNEL = 512 << 20 };

static bool make_config(const struct jail *jail, struct guest_config *config, struct error *error)
{
    struct arena *arena = jail->arena;
    *config = guest_config_for(jail);
    for_each (mount, &jail->plan->mounts) {
        bool shared = config->settings.live ? mount_shows_host(mount) : mount->kind == MOUNT_RW;
        struct strings *list = mount->kind == MOUNT_SOCKET  ? &config->endpoints
                               : shared                     ? &config->shared
                               : mount->kind == MOUNT_ALIAS ? &config->aliases
                                                            : NULL;
        if (list)
            vector_push(arena, list, mount->target);
    }
    for (size_t i = 0; jail->egress && i < jail->egress->endpoints.count; i++)
        vector_push(arena, &config->endpoints, jail->egress->endpoints.items[i]);
    for_each (ports, &jail->plan->policy->published) {
        const char *endpoint = text_format(arena, "127.0.0.1:%u", ports->inside);
        if (!strings_contain(&config->published, endpoint))
            vector_push(arena, &config->published, endpoint);
    }
    return config->endpoints.count <= MOST_LISTENERS ||
           fail(error, "a microVM can be granted at most %d sockets and ports", MOST_LISTENERS);
}

/* A file as standard input is mounted, so that the command can seek in it. If its name no longer
 * leads to it, or the sandbox is for many commands, the bridge feeds it through a pipe instead. */
static bool add_input(struct jail *jail, struct error *error)
{
    const struct command *only = jail->options->only_command;
    const char *path = only ? streams_input_path(only, jail->arena) : NULL;
    return !path || rootfs_add_bind(&jail->root, path, VM_INPUT, error);
}

/* QEMU finds its firmware from its own place, so it stays in /usr if it is there. */
static const char *qemu_inside(const struct vm *vm)
{
    return path_below(vm->qemu, "/usr") ? vm->qemu : VM_QEMU;
}

static bool add_files(const struct vm *vm, const struct launch *launch, struct jail *jail,
                      struct error *error)
{
    struct rootfs_spec *root = &jail->root;
    if (!add_input(jail, error))
        return false;
    rootfs_add_guest_root(root, SOCKET_IN_ENGINE_ROOT);
    rootfs_add_file(root, VM_PRELOAD, microvm_preload, microvm_preload_size);
    return rootfs_add_self(root, error) &&
           (qemu_inside(vm) == vm->qemu || rootfs_add_bind(root, vm->qemu, VM_QEMU, error)) &&
           (!launch->snapshot || rootfs_add_bind(root, launch->snapshot, VM_SNAPSHOT, error));
}

static struct process bridge_process(const struct vm *vm, const struct launch *launch)
{
    struct arena *arena = vm->arena;
    struct vm inside = *vm;
    int seconds = launch->snapshot                 ? RESTORE_TIME
                  : vm->testing && vm_uses_kvm(vm) ? KVM_TRIAL_TIME
                                                   : BOOT_TIME;
    const char *words = text_format(arena, ENGINE_SELF " " BRIDGE_SUBCOMMAND " %s %ju %d",
                                    launch->mode, (uintmax_t)launch->shape.memory_bytes, seconds);
    struct process bridge = {.argv = text_split(arena, words, " "),
                             .environment = text_split(arena, "BX_SANDBOX=microvm", " ")};
    inside.qemu = qemu_inside(vm);
    qemu_arguments(&inside, launch->shape, launch->mode, &bridge.argv);
    return bridge;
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

bool vm_launch(const struct vm *vm, const struct launch *launch, struct jail *jail,
               struct result *result)
{
    struct error *error = &result->error;
    bool boots = !launch->snapshot;
    auto_fd kvm = open_kvm(vm, error);
    auto_fd kernel = kvm >= 0 && boots ? open_kernel(vm, error) : -1;
    auto_fd initramfs = kernel >= 0 ? initramfs_build(vm, error) : -1;
    if (kvm < 0 || (boots && initramfs < 0))
        return false;
    const struct engine engine = {.name = "QEMU",
                                  /* It writes to the files that its guest creates read-only. */
                                  .capabilities = CAPABILITY(CAP_DAC_OVERRIDE),
                                  .filter = &filter_default,
                                  .extra_memory = extra_memory(launch, jail->plan->policy),
                                  /* It has a pool of 64 threads for 9p. */
                                  .extra_tasks = 96 + launch->shape.cpus,
                                  .process_counter = COUNTED_BY_GUEST_CGROUP,
                                  .needs_disk_usage = true,
                                  .caches_own_files = true,
                                  .emulates_terminal = true,
                                  .emulates_processor = !vm_uses_kvm(vm),
                                  .descriptors = {kvm, kernel, initramfs, launch->memory},
                                  .descriptor_count = !boots               ? 1
                                                      : launch->memory < 0 ? 3
                                                                           : 4};
    struct process bridge = bridge_process(vm, launch);
    struct guest_config config;
    return jail_open(jail, &engine, result) && make_config(jail, &config, error) &&
           add_files(vm, launch, jail, error) && guest_boot(jail, &bridge, &config, result);
}
