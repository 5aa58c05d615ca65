/* bx run: options, policy, backend, report. */
#include "backends/backend.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/jail/view/view.h"
#include "cli/commands/commands.h"
#include "cli/config/options.h"
#include "cli/report/changes.h"
#include "cli/report/json.h"
#include "cli/report/message.h"
#include "cli/store/images/images.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <signal.h>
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

static bool choose_command(const struct options *options, struct job *job, struct error *error)
{
    job->argv = options->operands.items;
    if (options->shell_text && options->operands.count > 0) {
        error_set(error, "'%.200s' follows the shell text of -c", options->operands.items[0]);
        return fail_advising(error, "put all of the text in one pair of quotes");
    }
    if (options->shell_text) {
        struct strings shell = {0};
        const char *const words[] = {"/bin/sh", "-c", "--", options->shell_text};
        for_each_in (word, words)
            vector_push(job->arena, &shell, *word);
        job->argv = shell.items;
    }
    if (job->argv)
        return true;
    error_set(error, "no command to run");
    return fail_advising(error, "usage: bx run [OPTION...] [--] COMMAND [ARG...]");
}

/* Opened first: a run whose result cannot be written must not start, and once the command has run,
 * the path may lead elsewhere. */
static bool open_result_file(const char *path, int *file, struct job *job, struct error *error)
{
    struct stat info;
    /* /dev/fd/N and its like are the caller's own descriptors, behind links that no project made.
     */
    bool descriptor = text_after(path, "/dev/fd/") || text_after(path, "/dev/std") ||
                      text_after(path, "/proc/self/fd/");
    const char *real = descriptor ? path : view_resolve_output(job, path, error);
    if (!real)
        return fail_within(error, "cannot write the result");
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
    } else if (message_output(json) != 0) {
        status = EXIT_BX_ERROR;
    }
    pass_on_interrupt(result);
    return status;
}

int command_run(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct result result = {.status = STATUS_ERROR, .level = -1};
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
    struct settings settings;
    struct policy policy;
    if (ready && options_settle(&options, &settings, &result.error) &&
        settings_resolve(&settings, &policy, &result.error))
        job.policy = &policy;
    ready = job.policy && choose_command(&options, &job, &result.error);

    auto_fd file = -1;
    struct error later;
    if (options.result_file)
        ready &= open_result_file(options.result_file, &file, &job, ready ? &result.error : &later);
    struct porter porter = {0};
    auto_fd image = ready && policy.image ? image_lend(arena, &policy, &result.error) : -1;
    if (ready && (image >= 0 || !policy.image)) {
        job.count_changes &= !policy.keep;
        if (porter_open(&porter, &job, options.from, &result.error))
            backend_run(&job, &result);
        porter_close(&porter);
    }
    return report(&options, &job, &result, &porter, file);
}
