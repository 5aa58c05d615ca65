/* Hands a plan to a sandbox. */
#include "cli/commands/launch.h"

#include "backends/api/planner.h"

void launch(struct plan *plan, const struct sandbox_options *options, struct result *result)
{
    if (sandbox_may_start(&result->error) &&
        plan_complete(plan, options->only_command->stream, result))
        sandbox_run(plan, options, result);
}
