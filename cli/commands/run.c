/* bx run: options, policy, backend, report. */
#include "backends/backend.h"
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/jail/view/view.h"
#include "cli/commands/commands.h"
#include "cli/config/options.h"
#include "cli/report/changes.h"
#include "cli/report/json.h"
#include "cli/report/message.h"
#include "cli/report/records.h"
#include "cli/store/images/images.h"

#include <fcntl.h>
#include <linux/openat2.h>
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

/* Opened first: a run whose result cannot be written must not start, and once the command has run,
 * the path may lead elsewhere. */
static bool open_result_file(struct gate *gate, const char *path, int *file, struct job *job,
                             struct result *result)
{
    struct error *error = &result->error;
    struct stat info;
    /* /dev/fd/N and its like are the caller's own descriptors, behind links that no project made.
     */
    bool descriptor = text_after(path, "/dev/fd/") || text_after(path, "/dev/std") ||
                      text_after(path, "/proc/self/fd/");
    const char *real = descriptor ? path : view_resolve_output(job, path, error);
    if (!real)
        return fail_within(error, "cannot write the result");
    if (!descriptor && !gate_permits_writing(gate, real)) {
        error_set(error, "the ceiling or the token does not allow --result: writing %s", real);
        error_advise(error, "pass --json, or --result /dev/fd/N");
        return gate_deny(gate, result, gate->has_token ? "token" : "ceiling", "--result");
    }
    *file = fd_open(AT_FDCWD, real, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY,
                    descriptor ? 0 : RESOLVE_NO_SYMLINKS);
    if (*file < 0 || fstat(*file, &info) < 0)
        return fail_errno(error, "cannot write the result to %s", path);
    if (S_ISREG(info.st_mode))
        job->result_file = path_link_target(job->arena, AT_FDCWD, fd_name(*file).path);
    return true;
}

/* A shell abandons its loop only if the command died of the interrupt, not if it exited with 130.
 */
static void pass_on_interrupt(const struct result *result)
{
    if (result->status == STATUS_SIGNALED && result->interrupt != INTERRUPT_NOBODY)
        kill(result->interrupt == INTERRUPT_GROUP ? 0 : getpid(), SIGINT);
}

static int report(const struct options *options, const struct job *job, const struct result *result,
                  const struct porter *porter, int file)
{
    int status = result_exit_code(result);
    const char *json = "";
    if (job->capture) {
        json_t *object = json_result(job->id, job->policy, result);
        json_add_porter(object, porter);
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
        message_porter(porter, options->quiet);
        if (options->timings)
            message_timings(result);
    } else if (message_output(json) != 0) {
        status = EXIT_BX_ERROR;
    }
    pass_on_interrupt(result);
    return status;
}

static void carry_out(struct gate *gate, struct job *job, const char *from, struct porter *porter,
                      struct result *result)
{
    struct policy *policy = &gate->request.policy;
    struct error error;
    auto_fd image = policy->image ? image_lend(job->arena, policy, &result->error) : -1;
    if ((policy->image && image < 0) || !record_start(gate, &result->error))
        return;
    result_lap(result, "gate");
    job->count_changes &= !policy->keep;
    if (porter_open(porter, job, from, &result->error))
        backend_run(job, result);
    porter_close(porter);
    result->level = MAX(result->level, gate->level);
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
        .id = job_new_id(arena),
        .stream = !options.json,
        .capture = options.json || options.result_file,
        .launcher_argv = invocation->argv,
    };
    job.count_changes = job.capture || (!options.quiet && isatty(STDERR_FILENO));
    struct gate gate = {.arena = arena, .id = job.id, .level = -1, .rules.audit = AUDIT_ON};
    struct result later = {0};
    bool has_command = ready && options_command(&options, &job.argv, &later.error);
    gate.argv = job.argv;
    /* Even after a mistake, to learn where its result may be written. */
    if (gate_settle(&gate, &options, false, ready ? &result : &(struct result){0}) && ready) {
        job.policy = &gate.request.policy;
        result.error = later.error;
    }
    ready = job.policy && has_command;

    auto_fd file = -1;
    if (options.result_file)
        ready &=
            open_result_file(&gate, options.result_file, &file, &job, ready ? &result : &later);
    struct porter porter = {0};
    result_lap(&result, "policy");
    if (ready && gate_judge(&gate, &job, &result) && gate_admit(&gate, &result))
        carry_out(&gate, &job, options.from, &porter, &result);
    else if (result.status == STATUS_DENIED && !record_refusal(&gate, &result, &later.error))
        message_error(&later.error);
    return report(&options, &job, &result, &porter, file);
}
