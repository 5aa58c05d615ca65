/* Checks a request against its bounds, which are the ceilings and the token, and against the tool
 * rules. */
#include "cli/gate/gate.h"
#include "cli/gate/tools.h"

#include <sys/param.h>

const char *const *gate_judged_argv(const struct gate *gate)
{
    return gate->shell_argv ? gate->shell_argv : gate->argv;
}

/* Quoting can hide an argument of shell text from a rule that restricts, so those rules also see
 * the words as they were given. */
static struct tool_finding find_rule(const struct gate *gate, const struct settings *settings)
{
    struct tool_finding finding = tools_judge(settings, gate_judged_argv(gate));
    if (!gate->shell_argv || finding.verdict == TOOL_DENIED)
        return finding;
    struct tool_finding as_given = tools_judge(settings, gate->argv);
    return as_given.rule ? as_given : finding;
}

static bool judge_tools(struct gate *gate, const struct resolved_policy *resolved,
                        struct result *result)
{
    struct tool_finding finding =
        gate->argv ? find_rule(gate, &resolved->settings) : (struct tool_finding){0};
    struct strings programs = tools_programs(&resolved->settings);
    struct policy *policy = &gate->request.policy;
    const struct value *rule = finding.rule;
    if (programs.count > 0)
        vector_push(gate->arena, &policy->program_lists, programs);
    if (finding.verdict == TOOL_ASK) {
        gate->level = 3;
        const char *concern = text_format(gate->arena, "it matches `ask = %s`", rule->text);
        if (!strings_contain(&gate->concerns, concern))
            gate_raise_concern(gate, concern);
    }
    if (finding.verdict != TOOL_DENIED)
        return true;
    const struct value *first = resolved->settings.of[KEY_TOOLS_ALLOW].items;
    if (rule)
        error_set(&result->error, "%.200s is denied by `deny = %s` (%s)", gate->argv[0], rule->text,
                  rule->origin);
    else
        error_set(&result->error, "%.200s, with these arguments, matches no `allow` rule (%s)",
                  gate_judged_argv(gate)[0], first->origin);
    if (!rule && gate->shell_argv)
        error_advise(&result->error, "with --persist a command is shell text; run it without");
    else if (!rule && text_equal(gate->argv[0], "/bin/sh"))
        error_advise(&result->error,
                     "shell text is never taken for one command; run that command itself");
    return gate_deny(gate, result, "tool",
                     rule ? text_format(gate->arena, "deny = %s", rule->text) : "no allow rule");
}

/* Describes what the request has under this key that the bound does not allow, or returns NULL. */
static const char *beyond_bound(const struct gate *gate, const struct resolved_policy *bound,
                                enum key_id key)
{
    bool is_token = bound == &gate->granted;
    bool names_programs = is_token || bound->settings.of[KEY_TOOLS_ALLOW].count > 0;
    const char *diff = policy_diff(&gate->request, bound, key);
    if (!diff && names_programs)
        diff = policy_diff_substitutes(&gate->request, bound, key);
    if (!diff && is_token && keys[key].wider == WIDER_IF_TOKEN_ITEM_DROPPED)
        diff = policy_diff_omitted(&gate->request, bound, key);
    if (diff && gate->subject == SUBJECT_SANDBOX)
        return text_format(gate->arena, "what the sandbox %s was started with", gate->sandbox);
    if (diff && !gate_may_quote(gate, key))
        return "a value from a file that the run may not read";
    /* Reading the command's module is reported as a read-only grant would be. */
    return !diff && !is_token && key == KEY_RO ? gate_module_diff(gate, bound) : diff;
}

static bool is_compared(const struct gate *gate, enum key_id key)
{
    if (keys[key].scope != SCOPE_SANDBOX)
        return false;
    if (gate->subject == SUBJECT_USE)
        return gate->request.settings.of[key].count > 0;
    return !keys[key].only_live || gate->subject != SUBJECT_RUN || gate->issuing;
}

/* Returns true if the request is within the bound. It also does so, and sets `*widened`, if the
 * request is wider and the bound lets a person approve that. */
static bool judge_against(struct gate *gate, const struct resolved_policy *bound, bool *widened,
                          struct result *result)
{
    bool is_token = bound == &gate->granted;
    bool may_ask = !is_token && settings_value(&bound->settings, KEY_WIDENING)->number;
    bool unhides = false;
    for (enum key_id key = 0; key < KEY_COUNT; key++) {
        const char *diff = is_compared(gate, key) ? beyond_bound(gate, bound, key) : NULL;
        if (!diff)
            continue;
        error_set(&result->error, "%s does not allow %s: %s", bound->name, keys[key].name, diff);
        if (!may_ask || keys[key].set_by != SET_BY_REQUEST)
            return gate_deny(gate, result, is_token ? "token" : "ceiling", keys[key].name);
        gate_raise_concern(gate, text_format(gate->arena, "%s", result->error.message));
        *widened = true;
        unhides |= key == KEY_HIDE;
    }
    gate_impose(gate, bound, unhides);
    return judge_tools(gate, bound, result);
}

/* Whether every value of the key comes from the token, a ceiling or the defaults. A default remains
 * only if the token is older than the key. */
static bool is_as_issued(const struct gate *gate, enum key_id key)
{
    const struct setting *asked = &gate->request.settings.of[key];
    const char *cleared_by = gate->granted.settings.of[key].cleared_by;
    bool same = !asked->cleared_by || (cleared_by && text_equal(asked->cleared_by, cleared_by));
    for_each (value, asked) {
        bool of_ceiling = false;
        for_each (ceiling, &gate->ceilings)
            for_each (own, &ceiling->settings.of[key])
                of_ceiling |= own->origin == value->origin;
        same &=
            of_ceiling || value_is_default(value) || text_equal(value->origin, gate->granted.name);
    }
    return same;
}

/* A person approved the command together with its files, variables and so on. Changing those could
 * make the command do something else, even if it grants no more. */
static bool check_approved_settings(struct gate *gate, struct result *result)
{
    for (enum key_id key = 0; key < KEY_COUNT; key++) {
        if (keys[key].scope != SCOPE_SANDBOX || keys[key].changes == CHANGES_PERMISSIONS ||
            is_as_issued(gate, key))
            continue;
        error_set(&result->error, "the token was approved as it is, and this changes %s",
                  keys[key].name);
        return gate_deny(gate, result, "token", keys[key].name);
    }
    return true;
}

bool gate_judge_token(struct gate *gate, struct result *result)
{
    const struct token *token = &gate->token;
    const char *fault =
        gate->argv ? token_covers(token, gate_judged_argv(gate), &result->error) : NULL;
    if (fault && gate->token_is_withheld)
        error_set(&result->error, "the token is for another command");
    if (!fault && MAX(gate->level, token->level) > MIN(token->level, gate->rules.max_level)) {
        error_set(&result->error, "the token is for level L%d, %s L%d", token->level,
                  gate->level > token->level ? "and this run is" : "and the ceiling allows",
                  gate->level > token->level ? gate->level : gate->rules.max_level);
        fault = "level";
    }
    return fault ? gate_deny(gate, result, "token", fault)
                 : !token->approved || check_approved_settings(gate, result);
}

bool gate_judge_bounds(struct gate *gate, bool *widened, struct result *result)
{
    for_each (ceiling, &gate->ceilings)
        if (!judge_against(gate, ceiling, widened, result))
            return false;
    return (!gate->has_token || judge_against(gate, &gate->granted, &(bool){false}, result)) &&
           judge_tools(gate, &gate->request, result);
}
