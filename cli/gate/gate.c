/* The checks, in their order. */
#include "cli/gate/gate.h"

#include "backends/base/path.h"
#include "cli/gate/tools.h"
#include "cli/report/records.h"

#include <sys/param.h>

bool gate_deny(struct gate *gate, struct result *result, const char *kind, const char *what)
{
    result->status = STATUS_DENIED;
    result_deny(result, gate->arena, (struct denial){.kind = kind, .what = what, .count = 1});
    return false;
}

static void raise_concern(struct gate *gate, const char *concern)
{
    vector_push(gate->arena, &gate->concerns, concern);
}

static bool judge_tools(struct gate *gate, const struct boundary *boundary, struct result *result)
{
    struct tool_finding finding =
        gate->argv ? tools_judge(&boundary->settings, gate->argv) : (struct tool_finding){0};
    struct strings programs = tools_programs(&boundary->settings);
    struct policy *policy = &gate->request.policy;
    const struct value *rule = finding.rule;
    if (programs.count > 0)
        vector_push(gate->arena, &policy->program_lists, programs);
    if (finding.verdict == TOOL_ASK) {
        gate->level = 3;
        const char *concern = text_format(gate->arena, "it matches `ask = %s`", rule->text);
        if (!strings_contain(&gate->concerns, concern))
            raise_concern(gate, concern);
    }
    if (finding.verdict != TOOL_DENIED)
        return true;
    const struct value *first = boundary->settings.of[KEY_TOOLS_ALLOW].items;
    if (rule)
        error_set(&result->error, "%.200s is denied by `deny = %s` (%s)", gate->argv[0], rule->text,
                  rule->origin);
    else
        error_set(&result->error, "%.200s, with these arguments, matches no `allow` rule (%s)",
                  gate->argv[0], first->origin);
    if (!rule && text_equal(gate->argv[0], "/bin/sh"))
        error_advise(&result->error,
                     "shell text is never taken for one command; run that command itself");
    return gate_deny(gate, result, "tool",
                     rule ? text_format(gate->arena, "deny = %s", rule->text) : "no allow rule");
}

/* Returns whether it is within the bound, or may be if somebody approves. */
static bool judge_against(struct gate *gate, const struct boundary *bound, bool *widened,
                          struct result *result)
{
    bool is_token = bound == &gate->granted;
    bool may_ask = !is_token && bound->settings.of[KEY_WIDENING].items[0].number;
    bool names_programs = is_token || bound->settings.of[KEY_TOOLS_ALLOW].count > 0;
    bool unhides = false;
    for (enum key_id key = 0; key < KEY_COUNT; key++) {
        /* The bound's own tool rules are applied as well, and only it sets the gate's keys. */
        const char *excess = key >= KEY_TOOLS_ALLOW && key <= KEY_AUDIT
                                 ? NULL
                                 : boundary_excess(&gate->request, bound, key);
        if (!excess && names_programs)
            excess = boundary_substitution(&gate->request, bound, key);
        /* A token's may cover a part of its workspace. */
        if (!excess && is_token && key == KEY_TMPFS)
            excess = boundary_omission(&gate->request, bound, key);
        if (excess && !gate_may_quote(gate, key))
            excess = "a value from a file that the run may not read";
        if (!excess && !is_token && key == KEY_RO)
            excess = gate_module_excess(gate, bound);
        if (!excess)
            continue;
        error_set(&result->error, "%s does not allow %s: %s", bound->name, keys[key].name, excess);
        /* A program to run on the host is never the request's to name. */
        if (!may_ask || key == KEY_SECRET_SOURCE)
            return gate_deny(gate, result, is_token ? "token" : "ceiling", keys[key].name);
        raise_concern(gate, text_format(gate->arena, "%s", result->error.message));
        *widened = true;
        unhides |= key == KEY_HIDE;
    }
    /* What it hides or freezes stays so, whichever grant leads there, unless one names that very
     * path. */
    for_each (mask, &bound->view.masks)
        if (!unhides || mask->kind < MASK_OUTLINE)
            vector_push(gate->arena, &gate->request.view.imposed, *mask);
    /* So do the sources of its secrets, even those that the request has dropped or replaced. */
    for_each (source, &bound->policy.secret_sources)
        vector_push(gate->arena, &gate->request.policy.secret_sources, *source);
    return judge_tools(gate, bound, result);
}

/* What was approved was the command with its surroundings. These could make it do something else
 * while granting no more. */
static bool keeps_to_approval(struct gate *gate, struct result *result)
{
    const enum key_id shaping[] = {
        KEY_IMAGE,  KEY_WORKSPACE, KEY_RO,       KEY_RW,         KEY_TMPFS,         KEY_CACHE,
        KEY_SOCKET, KEY_CHDIR,     KEY_COPY_IN,  KEY_COPY_OUT,   KEY_ENV_SET,       KEY_KEEP,
        KEY_HIDE,   KEY_MODE,      KEY_ENV_PASS, KEY_TOOLCHAINS, KEY_PACKAGE_CACHES};
    for_each_in (key, shaping) {
        const struct setting *asked = &gate->request.settings.of[*key];
        const char *cleared_by = gate->granted.settings.of[*key].cleared_by;
        bool same = !asked->cleared_by || (cleared_by && text_equal(asked->cleared_by, cleared_by));
        for_each (value, asked) {
            bool of_ceiling = false;
            for_each (ceiling, &gate->ceilings)
                for_each (own, &ceiling->settings.of[*key])
                    of_ceiling |= own->origin == value->origin;
            same &= of_ceiling || text_equal(value->origin, gate->granted.name);
        }
        if (same)
            continue;
        error_set(&result->error, "the token was approved as it is, and this changes %s",
                  keys[*key].name);
        return gate_deny(gate, result, "token", keys[*key].name);
    }
    return true;
}

static bool judge_token(struct gate *gate, struct result *result)
{
    const struct token *token = &gate->token;
    const char *fault = token_covers(token, gate->argv, &result->error);
    if (fault && gate->token_is_withheld)
        error_set(&result->error, "the token is for another command");
    if (!fault && MAX(gate->level, token->level) > MIN(token->level, gate->rules.max_level)) {
        error_set(&result->error, "the token is for level L%d, %s L%d", token->level,
                  gate->level > token->level ? "and this run is" : "and the ceiling allows",
                  gate->level > token->level ? gate->level : gate->rules.max_level);
        fault = "level";
    }
    return fault ? gate_deny(gate, result, "token", fault)
                 : !token->approved || keeps_to_approval(gate, result);
}

static int level_of_writing(const struct view *view, const char *real)
{
    return real && view->real_home && path_below(view->real_home, real) ? 3 : 0;
}

static bool may_need_approval(const struct gate *gate)
{
    return gate->level >= gate->rules.approve_from ||
           (gate->argv && tools_judge(&gate->request.settings, gate->argv).verdict == TOOL_ASK);
}

static bool find_level(struct gate *gate, struct job *job, struct error *error)
{
    struct view view;
    struct boundary *request = &gate->request;
    if (!view_assess(&view, job, false, error))
        return false;
    gate->level = view.level;
    for_each (copy, &request->policy.copy_out) {
        const char *real = view_resolve_destination(&view, copy->destination, &(struct error){0});
        gate->level = MAX(gate->level, level_of_writing(&view, real));
    }
    /* What a person approves must be what then runs. */
    if (!request->view.arena && may_need_approval(gate) && !boundary_resolve(request, error))
        return false;
    /* The run is held to that resolution, whatever the paths led to a moment before or after. */
    gate->level = MAX(gate->level, request->view.level);
    for_each (reach, &request->reaches)
        if (reach->key == KEY_COPY_OUT)
            gate->level = MAX(gate->level, level_of_writing(&view, reach->path));
    return true;
}

static bool judge(struct gate *gate, struct job *job, struct result *result)
{
    bool widened = false;
    gate->argv = job->argv;
    if (!find_level(gate, job, &result->error))
        return false;
    if (!gate_find_module(gate, job, &result->error))
        return false;
    for_each (ceiling, &gate->ceilings)
        if (!judge_against(gate, ceiling, &widened, result))
            return false;
    if ((gate->has_token && !judge_against(gate, &gate->granted, &(bool){false}, result)) ||
        !judge_tools(gate, &gate->request, result))
        return false;
    result->level = gate->level;
    if (gate->has_token && !judge_token(gate, result))
        return false;
    if (gate->level > gate->rules.max_level) {
        error_set(&result->error, "this run is level L%d, and gate.max_level is L%d", gate->level,
                  gate->rules.max_level);
        return gate_deny(gate, result, "ceiling", keys[KEY_MAX_LEVEL].name);
    }
    if (gate->level >= gate->rules.approve_from)
        raise_concern(gate, text_format(gate->arena, "it is level L%d", gate->level));
    /* A token's approval was for the token's grants, and none was given for passing this ceiling.
     */
    if (!widened &&
        (gate->level < gate->rules.approve_from || (gate->has_token && gate->token.approved)))
        gate->concerns.count = 0;
    if (!gate_resolve_files(gate, job, &result->error))
        return false;
    if (job->result_file && gate->concerns.count > 0)
        vector_push(gate->arena, &gate->request.reaches,
                    {job->result_file, ACCESS_WRITE, KEY_COUNT});
    job->assessed = gate->request.view.arena ? &gate->request.view : NULL;
    return true;
}

bool gate_judge(struct gate *gate, struct job *job, struct result *result)
{
    return judge(gate, job, result) || gate_withhold_outcome(gate, result);
}

bool gate_admit(struct gate *gate, struct result *result)
{
    if (gate->concerns.count > 0) {
        gate->approved = approval_ask(gate, &result->error);
        if (!record_approval(gate, gate->approved ? NULL : result->error.message, &result->error))
            return false;
        if (!gate->approved)
            return gate_deny(gate, result, "approval", gate->concerns.items[0]);
        if (!boundary_still_holds(&gate->request, &result->error))
            return gate_withhold_outcome(gate, result);
    }
    bool reused = false;
    if (gate->has_token && gate->token.once &&
        !token_spend(&gate->token, gate->arena, &reused, &result->error))
        return reused && gate_deny(gate, result, "token", "reused");
    return !gate->has_token || record_token(gate, "used", &gate->token, &result->error);
}
