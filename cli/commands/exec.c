/* bx exec: record -> gate -> the sandbox's monitor -> report. */
#include "cli/gate/exec.h"
#include "backends/api/live.h"
#include "backends/api/planner.h"
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "cli/commands/actions.h"
#include "cli/commands/outcome.h"
#include "cli/gate/records.h"
#include "cli/gate/resultfile.h"
#include "cli/report/changes.h"
#include "cli/report/message.h"
#include "cli/store/live/registry.h"

#include <sys/param.h>

static const char usage[] =
    "usage: bx exec NAME [OPTION...] [--] COMMAND [ARG...]\n"
    "       bx exec NAME [OPTION...] -c 'SHELL TEXT'\n\n"
    "Runs COMMAND in the sandbox that bx start has started.\n\n"
    "      --persist                  run it in the lasting shell, where cd and export carry over\n"
    "      --detach                   return at once; bx logs has the output\n"
    "      --chdir DIR                where it starts\n"
    "  -e, --env NAME[=VALUE]         pass a variable, or set one\n"
    "  -t, --timeout TIME             time limit, or none\n"
    "      --max-output SIZE          output captured for each stream\n"
    "      --json                     capture the output and print the result as JSON\n"
    "      --result FILE              write that result to FILE while output streams\n"
    "      --token TOKEN|FILE         a token of your own, which must cover it too\n"
    "      --ceiling FILE             a ceiling of your own, which it must meet too\n\n"
    "See bx-start(1).\n";

struct exec {
    struct options options;
    const char *name;
    struct live_entry entry;
    struct gate gate;
    struct command command;
    struct command_changes changes;
};

/* The name is the first word that is neither an option nor an option's value. */
static char **take_name(const struct invocation *invocation, const char **name)
{
    size_t count = 0;
    while (invocation->arguments[count])
        count++;
    char **rest = arena_alloc(invocation->arena, (count + 1) * sizeof *rest);
    char **next = invocation->arguments;
    char **end = rest;
    while (*next && **next == '-' && !text_equal(*next, "--")) {
        if (flag_awaiting_value(*next) && next[1])
            *end++ = *next++;
        *end++ = *next++;
    }
    if (*next && **next != '-')
        *name = *next++;
    while (*next)
        *end++ = *next++;
    return rest;
}

static bool is_for_one_command(const struct flag *flag)
{
    return flag->action == FLAG_ENV ||
           (flag->action == FLAG_KEY && flag->argument &&
            (flag->key == KEY_TIMEOUT || flag->key == KEY_CHDIR || flag->key == KEY_OUTPUT));
}

static bool check_options(const struct exec *exec, struct error *error)
{
    const struct options *options = &exec->options;
    const char *refused = options->profile ? "profile" : options->from ? "from" : NULL;
    for_each (given, &options->given) {
        if (!is_for_one_command(given->flag))
            refused = given->flag->name;
        else if (given->flag->key == KEY_TIMEOUT && exec->command.detached &&
                 exec->command.in_shell)
            return fail(error, "--timeout cannot bound a background job of the lasting shell; "
                               "drop --persist or --detach");
    }
    if (!refused)
        return true;
    error_set(error, "--%s is for the whole sandbox, which a command cannot change", refused);
    return fail_advising(error, "pass it to bx start");
}

static bool parse(struct exec *exec, const struct invocation *invocation, struct error *error)
{
    const char *detach = NULL;
    const char *persist = NULL;
    const struct action_option own[] = {
        {"--detach", false, &detach}, {"--persist", false, &persist}, {0}};
    struct options *options = &exec->options;
    struct invocation without_name = *invocation;
    without_name.arguments = take_name(invocation, &exec->name);
    if (!actions_parse_options(&without_name, own, options, error))
        return false;
    exec->command = (struct command){.stream = !options->json,
                                     .capture = options->json || options->result_file,
                                     .detached = detach,
                                     .in_shell = persist};
    if (!exec->name || (options->operands.count == 0 && !options->shell_text)) {
        error_set(error, exec->name ? "no command to run" : "no sandbox is named");
        return fail_advising(error, "usage: bx exec NAME [OPTION...] [--] COMMAND [ARG...]");
    }
    return check_options(exec, error) && options_command(options, &exec->command.argv, error);
}

/* The lasting shell is given text. --chdir and --env become its own cd and export, and so they
 * last.
 */
static void address_shell(struct exec *exec)
{
    struct arena *arena = exec->options.arena;
    struct command *command = &exec->command;
    struct builder text = {.arena = arena};
    /* With what is put in front, eval takes no text for its option, and no program for a keyword.
     */
    const char *own = exec->options.shell_text
                          ? text_format(arena, " %s", exec->options.shell_text)
                          : text_format(arena, "''%s", text_shell_command(arena, command->argv));
    for_each (assignment, &command->environment)
        builder_format(&text, "export %s && ", text_shell_word(arena, *assignment));
    const char *in_home = command->cwd ? text_after(command->cwd, "~") : NULL;
    if (in_home && strchr("/", *in_home))
        builder_format(&text, "cd ~/%s && ",
                       text_shell_word(arena, text_format(arena, ".%s", in_home)));
    else if (command->cwd)
        builder_format(&text, "cd -- %s && ", text_shell_word(arena, command->cwd));
    if (text.length > 0 || command->detached)
        own = text_format(arena, command->detached ? "(%seval %s) &" : "%seval %s",
                          builder_text(&text), text_shell_word(arena, own));
    struct strings argv = {0};
    vector_push(arena, &argv, own);
    for (const char *const *word = command->argv; *word; word++)
        vector_push(arena, &argv, *word);
    command->argv = argv.items;
    command->cwd = NULL;
    command->environment.count = 0;
}

static void run_admitted(struct exec *exec, int connection, struct result *result)
{
    struct gate *gate = &exec->gate;
    const struct policy *policy = &gate->request.policy;
    struct error error;
    if (!record_exec(gate, &exec->command, &result->error))
        return;
    if (exec->command.in_shell)
        address_shell(exec);
    if (exec->command.capture && !exec->command.detached)
        command_changes_begin(&exec->changes, &exec->entry);
    result_lap(result, "gate");
    live_exec(
        connection,
        &(struct live_call){gate->id, &exec->command, policy->timeout_ms, policy->output_bytes},
        gate->arena, result);
    result->level = MAX(result->level, gate->level);
    /* The monitor records the end of a command that goes on without this process. */
    if (!result->unattended && !record_end(gate, result, &error))
        message_error(&error);
    if (!result->unattended)
        live_confirm_end(connection);
    if (!result->unattended)
        command_changes_end(&exec->changes, &exec->entry);
    if (result->wants_save && !exec->command.capture)
        live_await_save(&exec->entry);
    result_lap(result, "finish");
}

static int report(struct exec *exec, const struct result *result, int file)
{
    const struct workspace_io io = workspace_io_closed();
    const struct gate *gate = &exec->gate;
    json_t *object = NULL;
    if (exec->options.json || exec->options.result_file) {
        object = json_result(gate->id, gate->has_policy ? &gate->request.policy : NULL, result);
        json_add_command_changes(object, &exec->changes);
        json_object_set_new(object, "sandbox", json_from_text(exec->name));
    }
    live_entry_close(&exec->entry);
    return outcome_report(&exec->options, result, &io, object, file);
}

int command_exec(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct result result = {.status = STATUS_ERROR, .level = -1, .lap_began = clock_now()};
    struct result later = {0};
    struct error *error = &result.error;
    struct exec exec = {.entry = LIVE_ENTRY_CLOSED};
    struct gate *gate = &exec.gate;
    auto_fd connection = -1;
    auto_fd file = -1;
    bool ready = parse(&exec, invocation, error);
    if (exec.options.help)
        return message_output(usage);

    *gate = (struct gate){.arena = arena,
                          .id = text_unique_id(arena),
                          .argv = exec.command.argv,
                          .subcommand = "exec",
                          .level = -1,
                          .rules.audit = AUDIT_ON};
    /* The connection comes first, so that the monitor checks it while the gate is at work. */
    ready = ready && sandbox_may_start(error) && live_find(&exec.entry, arena, exec.name, error) &&
            (connection = live_request(&exec.entry, LIVE_EXEC, error)) >= 0 &&
            gate_judge_exec(gate, &exec.entry, &exec.options, &exec.command, &result);
    if (exec.options.result_file) {
        plan_begin(&gate->request.plan, arena, NULL);
        ready &= result_file_open(gate, exec.options.result_file, &file, ready ? &result : &later);
    }
    result_lap(&result, "policy");
    if (ready && gate_admit_use(gate, &result))
        run_admitted(&exec, connection, &result);
    else
        gate_record_refused_use(gate, &result);
    fd_close(&connection);
    return report(&exec, &result, file);
}
