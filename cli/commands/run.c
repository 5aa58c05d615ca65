/* bx run: options -> policy -> plan -> gate -> sandbox -> report. */
#include "backends/api/planner.h"
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "cli/commands/commands.h"
#include "cli/commands/launch.h"
#include "cli/commands/outcome.h"
#include "cli/commands/review.h"
#include "cli/config/options.h"
#include "cli/gate/records.h"
#include "cli/gate/resultfile.h"
#include "cli/report/changes.h"
#include "cli/report/json.h"
#include "cli/report/message.h"
#include "cli/store/images/images.h"

#include <sys/param.h>
#include <unistd.h>

struct run {
    struct options options;
    const struct policy *policy; /* NULL until it is known to be valid */
    struct gate gate;            /* it holds the policy and the plan */
    struct command command;
    struct sandbox_options sandbox;
    struct workspace_io io;
};

static int show_help(struct arena *arena)
{
    return message_output(text_format(
        arena,
        "usage: bx run [OPTION...] [--] COMMAND [ARG...]\n"
        "       bx run [OPTION...] -c 'SHELL TEXT'\n\n"
        "Runs COMMAND with no network, in a copy-on-write view of the current directory.\n\n%s\n"
        "--memory, --cpus, --pids and --timeout also take `none`. See bx-run(1).\n",
        options_help(arena)));
}

static int report(const struct run *run, const struct result *result, int file)
{
    json_t *object =
        run->command.capture ? json_result(run->sandbox.id, run->policy, result) : NULL;
    if (object)
        json_add_workspace_io(object, &run->io);
    return outcome_report(&run->options, result, &run->io, object, file);
}

/* Everything from the gate's admission to the last record in the log. */
static void run_admitted(struct run *run, struct result *result)
{
    struct gate *gate = &run->gate;
    struct policy *policy = &gate->request.policy;
    struct plan *plan = &gate->request.plan;
    struct error error;
    if (!record_start(gate, &result->error))
        return;
    auto_fd image = policy->image ? image_open(gate->arena, policy, &result->error) : -1;
    kept_sweep(gate->arena);
    result_lap(result, "gate");
    run->sandbox.count_changes =
        !policy->keep && (run->command.capture || (!run->options.quiet && isatty(STDERR_FILENO)));
    if ((image >= 0 || !policy->image) &&
        review_resolve_from(gate->arena, &run->options.from, &result->error)) {
        if (workspace_io_open(&run->io, plan, &run->sandbox, run->options.from, result))
            launch(plan, &run->sandbox, result);
        workspace_io_close(&run->io);
    }
    result->level = MAX(result->level, gate->level);
    gate_withhold_outcome(gate, result);
    if (!record_end(gate, result, &error))
        message_error(&error);
    result_lap(result, "finish");
}

int command_run(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct result result = {.status = STATUS_ERROR, .level = -1, .lap_began = clock_now()};
    struct run run = {0};
    struct options *options = &run.options;
    struct gate *gate = &run.gate;
    bool ready = options_parse(options, arena, invocation->arguments, &result.error);
    if (ready && options->help)
        return show_help(arena);

    run.command = (struct command){.stream = !options->json,
                                   .capture = options->json || options->result_file};
    run.sandbox = (struct sandbox_options){.id = text_unique_id(arena),
                                           .only_command = &run.command,
                                           .launcher_argv = invocation->argv};
    *gate =
        (struct gate){.arena = arena, .id = run.sandbox.id, .level = -1, .rules.audit = AUDIT_ON};
    struct result later = {0};
    bool has_command = ready && options_command(options, &run.command.argv, &later.error);
    gate->argv = run.command.argv;
    /* The ceilings are loaded even after a mistake, to learn where its result may be written. */
    if (gate_load_policy(gate, options, ready ? &result : &(struct result){0}) && ready) {
        run.policy = &gate->request.policy;
        result.error = later.error;
    }
    ready = run.policy && has_command;

    plan_begin(&gate->request.plan, arena, run.policy);
    auto_fd file = -1;
    if (options->result_file)
        ready &= result_file_open(gate, options->result_file, &file, ready ? &result : &later);
    result_lap(&result, "policy");
    if (ready && gate_judge(gate, &result) && gate_admit(gate, &result))
        run_admitted(&run, &result);
    else if ((result.status == STATUS_DENIED || !gate->knows_bounds) &&
             !record_refusal(gate, &result, &later.error))
        message_error(&later.error);
    return report(&run, &result, file);
}
