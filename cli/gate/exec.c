/* The gate of `bx exec`. */
#include "backends/base/units.h"
#include "cli/gate/resultfile.h"
#include "cli/gate/started.h"

#include <fnmatch.h>
#include <unistd.h>

static enum key_id key_of(const struct given_flag *given)
{
    return given->flag->action != FLAG_ENV ? given->flag->key
           : strchr(given->argument, '=')  ? KEY_ENV_SET
                                           : KEY_ENV_PASS;
}

/* The request's settings get the flags alone, without any default. */
static bool take_flags(struct gate *gate, const struct options *options, struct error *error)
{
    struct settings *settings = &gate->request.settings;
    for_each (given, &options->given) {
        const char *origin = text_format(gate->arena, "--%s", given->flag->name);
        if (!*given->argument)
            return fail(error, "%s: the value is empty", origin);
        if (!settings_add(settings, key_of(given), given->argument, origin, error))
            return fail_within(error, "%s", origin);
    }
    return true;
}

/* The lasting shell gets text, in which a program's name may stand for a function. It also exports
 * the variables, and it evaluates the values of some, so that is a part of the text. */
static const char *const *shell_argv_of(const struct gate *gate, const struct options *options)
{
    struct builder text = {.arena = gate->arena};
    struct strings argv = text_split(gate->arena, "/bin/sh -c --", " ");
    for_each (given, &options->given)
        if (given->flag->action == FLAG_ENV)
            builder_format(&text, "export %.*s && ", (int)strcspn(given->argument, "="),
                           given->argument);
    builder_format(&text, "%s",
                   options->shell_text ? options->shell_text
                                       : text_shell_command(gate->arena, gate->argv));
    vector_push(gate->arena, &argv, builder_text(&text));
    return argv.items;
}

static void pass_variables(const struct gate *gate, const char *pattern, struct command *command)
{
    for (char **variable = environ; *variable; variable++) {
        const char *name = text_copy(gate->arena, *variable, strcspn(*variable, "="));
        if (fnmatch(pattern, name, 0) == 0 &&
            !strings_contain(&gate->request.policy.secret_sources,
                             text_format(gate->arena, "env:%s", name)))
            vector_push(gate->arena, &command->environment, *variable);
    }
}

/* This follows the judging, which adds the sources of the caller's own secrets. */
static void fill_environment(const struct gate *gate, const struct options *options,
                             struct command *command)
{
    for_each (given, &options->given) {
        if (key_of(given) == KEY_ENV_SET)
            vector_push(gate->arena, &command->environment, given->argument);
        else if (key_of(given) == KEY_ENV_PASS)
            pass_variables(gate, given->argument, command);
    }
}

/* The comparison with the bounds has seen neither the variables that are passed, nor the `allow`
 * rules of the sandbox's own profile. */
static bool check_substitutes(struct gate *gate, const struct command *command,
                              struct result *result)
{
    const char *kind = gate_bound_naming_programs(gate);
    if (!kind && gate->started->sandbox.settings.of[KEY_TOOLS_ALLOW].count > 0)
        kind = "tool";
    struct resolved_policy variables = {.settings.arena = gate->arena};
    for_each (assignment, &command->environment)
        vector_push(gate->arena, &variables.settings.of[KEY_ENV_SET],
                    {.text = *assignment,
                     .first = text_copy(gate->arena, *assignment, strcspn(*assignment, "="))});
    const char *found =
        kind ? policy_diff_substitutes(&variables, &gate->started->sandbox, KEY_ENV_SET) : NULL;
    if (!found)
        return true;
    error_set(&result->error, "only certain programs may run here, so --env cannot give %s", found);
    return gate_deny(gate, result, kind, keys[KEY_ENV_SET].name);
}

/* The lasting shell's directory and variables are not those that were approved. */
static bool check_approved(struct gate *gate, const struct command *command, struct result *result)
{
    if (!command->in_shell || !gate->started->gate.token.approved)
        return true;
    error_set(&result->error, "the token was approved as it is, and --persist changes that");
    return gate_deny(gate, result, "token", "--persist");
}

static bool set_limits(struct gate *gate, bool has_default_timeout, const struct command *command,
                       struct error *error)
{
    struct policy *policy = &gate->request.policy;
    const struct value *timeout = settings_value(&gate->request.settings, KEY_TIMEOUT);
    const struct value *output = settings_value(&gate->request.settings, KEY_OUTPUT);
    const uint64_t longest = has_default_timeout ? NO_LIMIT : policy->timeout_ms;
    if (output)
        policy->output_bytes = output->number;
    if (timeout || command->detached)
        policy->timeout_ms = timeout ? timeout->number : longest;
    if (longest == NO_LIMIT || (policy->timeout_ms != NO_LIMIT && policy->timeout_ms <= longest))
        return true;
    error_set(error, "the sandbox was started with a timeout of %s, which a command cannot raise",
              units_duration(gate->arena, longest));
    return fail_advising(error, "start one with a longer --timeout");
}

bool gate_judge_exec(struct gate *gate, const struct live_entry *entry,
                     const struct options *options, struct command *command, struct result *result)
{
    const struct exported_gate exported = gate_import(gate, json_object_get(entry->record, "gate"));
    const bool writes_file = options->result_file && result_file_has_name(options->result_file);
    const char *request = writes_file          ? GATE_PATHS_REQUEST
                          : exported.has_rules ? GATE_REQUEST
                                               : NULL;
    result->level = gate->level;
    if (!gate_open_use(gate, entry, options, request, result) ||
        !take_flags(gate, options, &result->error))
        return false;
    const struct value *chdir = settings_value(&gate->request.settings, KEY_CHDIR);
    command->cwd = chdir ? chdir->text : NULL;
    if (gate->started && command->in_shell)
        gate->shell_argv = shell_argv_of(gate, options);
    if (gate->started && !gate_judge_use(gate, -1, result))
        return false;
    fill_environment(gate, options, command);
    return (!gate->started ||
            (check_substitutes(gate, command, result) && check_approved(gate, command, result))) &&
           set_limits(gate, exported.timeout_is_default, command, &result->error);
}
