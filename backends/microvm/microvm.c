/* The microVM backend: each run has a kernel of its own, in QEMU, in the jail. See protocol.h. */
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "backends/microvm/internal.h"
#include "backends/microvm/protocol.h"

#include <unistd.h>

bool vm_run(const struct vm *vm, const struct job *job, struct result *result)
{
    struct launch launch = {.mode = job->policy->snapshot ? BRIDGE_RESTORE : BRIDGE_BOOT,
                            .shape = qemu_shape(job->policy),
                            .memory = -1};
    result->accelerator = vm->record.accelerator;
    auto_fd snapshot = job->policy->snapshot ? snapshot_open(vm, &launch, result) : -1;
    if (job->policy->snapshot && snapshot < 0)
        return result->status != STATUS_ERROR;
    return engine_run(vm, &launch, job, result);
}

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

bool vm_is_on_kvm(struct arena *arena)
{
    struct vm vm = {.arena = arena, .store = -1};
    struct error unused;
    bool ready =
        open_prepared(&vm, &unused) && vm_uses_kvm(&vm) && access("/dev/kvm", R_OK | W_OK) == 0;
    fd_close(&vm.store);
    return ready;
}

static bool run_microvm(const struct job *job, struct result *result)
{
    struct vm vm = {.arena = job->arena, .store = -1};
    struct error *error = &result->error;
    if (job->policy->network == NETWORK_HOST) {
        error_set(error, "a microVM has no network device, so --net host cannot be granted");
        return fail_advising(error, "name the hosts with --allow-host, or use --backend gvisor");
    }
    bool ran = open_prepared(&vm, error) && qemu_stamp(&vm, error) && vm_run(&vm, job, result);
    fd_close(&vm.store);
    return ran;
}

const struct backend microvm_backend = {.name = "microvm", .run = run_microvm};
