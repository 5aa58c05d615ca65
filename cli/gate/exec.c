#include "cli/gate/exec.h"

#include "backends/base/json.h"
#include "backends/base/units.h"

#include <fnmatch.h>
#include <unistd.h>

bool gate_judge_start(struct gate *gate, struct result *result)
{
    bool has_rules = false;
    for (enum key_id key = 0; key < KEY_COUNT; key++)
        has_rules |= keys[key].scope == SCOPE_TOOLS && gate->request.settings.of[key].count > 0;
    if (has_rules || gate_is_bounded(gate))
        return fail(&result->error, "a live sandbox cannot have tool rules, a ceiling or a token");
    return gate_judge(gate, result);
}

json_t *gate_export(const struct gate *gate)
{
    const struct policy *policy = &gate->request.policy;
    return json_pack("{si si sI sI sb sb so so so}", "level", gate->level, "audit",
                     gate->rules.audit, "timeout_ms", (json_int_t)policy->timeout_ms,
                     "output_bytes", (json_int_t)policy->output_bytes, "timeout_is_default",
                     settings_is_default(&gate->request.settings, KEY_TIMEOUT), "untrusted",
                     policy->untrusted, "session", json_from_text(policy->session), "image",
                     json_from_text(policy->image), "secret_sources",
                     json_from_texts(policy->secret_sources.items));
}

static uint64_t number_at(const json_t *object, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(object, name));
}

static const char *text_or_null(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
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

static bool take_flag(struct gate *gate, const struct given_flag *given, struct command *command,
                      struct error *error)
{
    const struct flag *flag = given->flag;
    struct policy *policy = &gate->request.policy;
    struct settings settings = {.arena = gate->arena};
    const bool sets = flag->action == FLAG_ENV && strchr(given->argument, '=');
    const enum key_id key = flag->action != FLAG_ENV ? flag->key
                            : sets                   ? KEY_ENV_SET
                                                     : KEY_ENV_PASS;
    if (!*given->argument)
        return fail(error, "the value is empty");
    if (!settings_add(&settings, key, given->argument, "", error))
        return false;
    if (key == KEY_TIMEOUT)
        policy->timeout_ms = settings_value(&settings, key)->number;
    else if (key == KEY_OUTPUT)
        policy->output_bytes = settings_value(&settings, key)->number;
    else if (key == KEY_CHDIR)
        command->cwd = given->argument;
    else if (key == KEY_ENV_SET)
        vector_push(gate->arena, &command->environment, given->argument);
    else
        pass_variables(gate, given->argument, command);
    return true;
}

bool gate_judge_exec(struct gate *gate, const json_t *exported, const struct options *options,
                     struct command *command, struct result *result)
{
    struct policy *policy = &gate->request.policy;
    struct error *error = &result->error;
    const bool is_default = json_is_true(json_object_get(exported, "timeout_is_default"));
    const uint64_t longest = is_default ? NO_LIMIT : number_at(exported, "timeout_ms");
    *policy = (struct policy){
        .timeout_ms = command->detached ? longest : number_at(exported, "timeout_ms"),
        .output_bytes = number_at(exported, "output_bytes"),
        .untrusted = json_is_true(json_object_get(exported, "untrusted")),
        .session = text_or_null(exported, "session"),
        .image = text_or_null(exported, "image"),
        .secret_sources =
            json_leading_texts(gate->arena, json_object_get(exported, "secret_sources"))};
    if (!gate_find_ceilings(gate, &options->ceilings, error))
        return false;
    if (gate_is_bounded(gate) || options->token)
        return fail(error, "a live sandbox cannot have tool rules, a ceiling or a token");
    gate->has_policy = gate->knows_bounds = true;
    gate->level = result->level = (int)number_at(exported, "level");
    gate->rules.audit = (enum audit_mode)number_at(exported, "audit");
    for_each (given, &options->given)
        if (!take_flag(gate, given, command, error))
            return fail_within(error, "--%s", given->flag->name);
    if (longest == NO_LIMIT || (policy->timeout_ms != NO_LIMIT && policy->timeout_ms <= longest))
        return true;
    error_set(error, "the sandbox was started with a timeout of %s, which a command cannot raise",
              units_duration(gate->arena, longest));
    return fail_advising(error, "start one with a longer --timeout");
}
