/* The microVM backend: each sandbox has a kernel of its own, in QEMU, in the jail. protocol.h draws
 * the processes. */
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "backends/microvm/internal.h"
#include "backends/microvm/protocol.h"
#include "backends/runtime/guest/host.h"
#include "backends/runtime/jail/sandbox.h"

#include <unistd.h>

struct microvm {
    struct vm vm;
    int snapshot; /* held open, so that it is not removed before the jail has mounted it */
};

/* Makes no directory where nothing has been prepared. */
static bool open_prepared(struct vm *vm, struct error *error)
{
    const char *record = path_in_user_directory(vm->arena, USER_DATA, "bx/" VM_STORE "/" VM_RECORD);
    bool present = record && path_exists(record);
    if (present &&
        ((vm->store = store_require(vm->arena, USER_DATA, VM_STORE, "the guest", error)) < 0 ||
         !record_read(vm, &present, error)))
        return false;
    if (present)
        return qemu_find(vm, error);
    error_set(error, "the microVM has no guest yet");
    return fail_advising(error, "make it, once, with `bx vm prepare`");
}

/* It outranks gVisor once a guest has passed its self-test on KVM. Software emulation isolates no
 * better than gVisor does, and a machine has no network device to share the host's network with. */
static int rank(struct arena *arena, const struct policy *policy)
{
    struct vm vm = {.arena = arena, .store = -1};
    struct error unused;
    bool preferred = policy->untrusted && policy->network != NETWORK_HOST &&
                     open_prepared(&vm, &unused) && vm_uses_kvm(&vm) &&
                     access("/dev/kvm", R_OK | W_OK) == 0;
    fd_close(&vm.store);
    return preferred ? 2 : 0;
}

static bool create(struct sandbox *sandbox, struct result *result)
{
    struct jail *jail = &sandbox->jail;
    struct microvm *microvm = sandbox->state = arena_alloc(jail->arena, sizeof *microvm);
    struct vm *vm = &microvm->vm;
    *microvm = (struct microvm){{.arena = jail->arena, .store = -1}, .snapshot = -1};
    if (!open_prepared(vm, &result->error) || !qemu_stamp(vm, &result->error))
        return false;
    sandbox->accelerator = vm->record.accelerator;
    return vm_start(vm, jail, &microvm->snapshot, result);
}

static bool exec(struct sandbox *sandbox, const struct command *command, struct result *result)
{
    return guest_exec(&sandbox->jail, command, result);
}

static void release(struct sandbox *sandbox)
{
    struct microvm *microvm = sandbox->state;
    fd_close(&microvm->snapshot);
    fd_close(&microvm->vm.store);
}

const struct backend microvm_backend = {
    .name = "microvm",
    .contains_untrusted = true,
    .rank = rank,
    .features = {[FEATURE_IMAGE] = {true},
                 [FEATURE_SOCKET] = {true},
                 [FEATURE_NETWORK] = {true},
                 [FEATURE_HOST_NETWORK] =
                     {.refusal = "a microVM has no network device, so --net host cannot be granted",
                      .remedy = "name the hosts with --allow-host, or use --backend gvisor"},
                 [FEATURE_LIVE] = {true}},
    .create = create,
    .exec = exec,
    .release = release,
    .check = microvm_check,
    .subcommands = (const struct hidden_subcommand[]){{BRIDGE_SUBCOMMAND, bridge_main},
                                                      {MACHINE_SUBCOMMAND, machine_main},
                                                      {NULL, NULL}},
};
