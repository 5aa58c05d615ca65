/* bx run: options, policy, backend, report. */
#include "backends/api/sandbox.h"
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "cli/commands/commands.h"
#include "cli/config/options.h"
#include "cli/gate/records.h"
#include "cli/gate/resultfile.h"
#include "cli/report/changes.h"
#include "cli/report/json.h"
#include "cli/report/message.h"
#include "cli/store/images/images.h"

#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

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

/* A shell abandons its loop only if the command died of the interrupt, not if it exited with 130.
 */
static void pass_on_interrupt(const struct result *result)
{
    if (result->status == STATUS_SIGNALED && result->interrupt != INTERRUPT_NOBODY)
        kill(result->interrupt == INTERRUPT_GROUP ? 0 : getpid(), SIGINT);
}

static int report(const struct options *options, const struct job *job, const struct result *result,
                  const struct workspace_io *io, int file)
{
    int status = result_exit_code(result);
    const char *json = "";
    if (job->capture) {
        json_t *object = json_result(job->id, job->policy, result);
        json_add_workspace_io(object, io);
        if (options->timings)
            json_object_set_new(object, "timings", json_timings(result));
        json = json_line(job->arena, object);
    }
    if (file >= 0 && !fd_write_all(file, json, strlen(json))) {
        struct error error;
        error_set_errno(&error, "cannot write the result to %s", options->result_file);
        status = message_error(&error);
    }
    if (!options->json) {
        message_result(result, !options->quiet && isatty(STDERR_FILENO));
        message_workspace_io(io, result, options->quiet);
        if (options->timings)
            message_timings(result);
    } else if (message_output(json) != 0) {
        status = EXIT_BX_ERROR;
    }
    pass_on_interrupt(result);
    return status;
}

static void run_in_sandbox(const struct job *job, bool count_changes, char **launcher_argv,
                           struct result *result)
{
    const struct command command = {
        .argv = job->argv, .stream = job->stream, .capture = job->capture};
    const struct sandbox_options options = {.id = job->id,
                                            .only_command = &command,
                                            .hooks = job->hooks,
                                            .count_changes = count_changes,
                                            .launcher_argv = launcher_argv};
    const struct plan *plan = sandbox_may_start(&result->error) ? plan_create(job, result) : NULL;
    if (plan)
        sandbox_run(plan, &options, result);
}

static void carry_out(struct gate *gate, struct job *job, const struct options *options,
                      char **launcher_argv, struct workspace_io *io, struct result *result)
{
    struct policy *policy = &gate->request.policy;
    struct error error;
    if (!record_start(gate, &result->error))
        return;
    auto_fd image = policy->image ? image_open(job->arena, policy, &result->error) : -1;
    kept_sweep(job->arena);
    result_lap(result, "gate");
    bool count_changes =
        !policy->keep && (job->capture || (!options->quiet && isatty(STDERR_FILENO)));
    if (image >= 0 || !policy->image) {
        if (workspace_io_open(io, job, options->from, result))
            run_in_sandbox(job, count_changes, launcher_argv, result);
        workspace_io_close(io);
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
    struct options options;
    bool ready = options_parse(&options, arena, invocation->arguments, &result.error);
    if (ready && options.help)
        return show_help(arena);

    struct job job = {
        .arena = arena,
        .id = text_unique_id(arena),
        .stream = !options.json,
        .capture = options.json || options.result_file,
    };
    struct gate gate = {.arena = arena, .id = job.id, .level = -1, .rules.audit = AUDIT_ON};
    struct result later = {0};
    bool has_command = ready && options_command(&options, &job.argv, &later.error);
    gate.argv = job.argv;
    /* Even after a mistake, to learn where its result may be written. */
    if (gate_load_policy(&gate, &options, false, ready ? &result : &(struct result){0}) && ready) {
        job.policy = &gate.request.policy;
        result.error = later.error;
    }
    ready = job.policy && has_command;

    auto_fd file = -1;
    if (options.result_file)
        ready &=
            result_file_open(&gate, options.result_file, &file, &job, ready ? &result : &later);
    struct workspace_io io = {0};
    result_lap(&result, "policy");
    if (ready && gate_judge(&gate, &job, &result) && gate_admit(&gate, &result))
        carry_out(&gate, &job, &options, invocation->argv, &io, &result);
    else if ((result.status == STATUS_DENIED || !gate.knows_bounds) &&
             !record_refusal(&gate, &result, &later.error))
        message_error(&later.error);
    return report(&options, &job, &result, &io, file);
}
