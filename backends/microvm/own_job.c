/* Runs a machine for bx's own purposes: to take a snapshot, or to test a new guest. */
#include "backends/base/fd.h"
#include "backends/base/units.h"
#include "backends/microvm/internal.h"
#include "backends/runtime/guest/host.h"

struct policy own_job_policy(void)
{
    return (struct policy){.uid = 10001,
                           .gid = 10001,
                           .workspace = WORKSPACE_NONE,
                           .pids = 16,
                           .disk_bytes = MIB,
                           .timeout_ms = 60000,
                           .output_bytes = KIB,
                           .snapshot = true};
}

void own_job_run(const struct vm *vm, const struct launch *launch, const struct policy *policy,
                 struct command command, struct result *result)
{
    const struct sandbox_options options = {.id = text_unique_id(vm->arena),
                                            .only_command = &command};
    const struct plan *plan = plan_for_policy(vm->arena, policy, &microvm_backend, &result->error);
    auto_fd snapshot = -1;
    struct jail jail;
    if (!plan)
        return;
    command.capture = command.no_input = true;
    jail_init(&jail, plan, &options, NULL);
    if ((launch ? vm_launch(vm, launch, &jail, result) : vm_start(vm, &jail, &snapshot, result)) &&
        guest_exec(&jail, &command, result))
        jail_wait(&jail, result);
    jail_destroy(&jail, result);
}
