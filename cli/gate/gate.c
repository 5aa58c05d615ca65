/* Runs the gate's checks in their order. */
#include "cli/gate/gate.h"

#include "backends/api/classify.h"
#include "backends/api/host_files.h"
#include "backends/api/planner.h"
#include "backends/base/path.h"
#include "cli/gate/records.h"
#include "cli/gate/tools.h"

#include <sys/param.h>

bool gate_deny(struct gate *gate, struct result *result, const char *kind, const char *what)
{
    result->status = STATUS_DENIED;
    result_deny(result, gate->arena, (struct denial){.kind = kind, .what = what, .count = 1});
    return false;
}

void gate_raise_concern(struct gate *gate, const char *concern)
{
    vector_push(gate->arena, &gate->concerns, concern);
}

void gate_impose(struct gate *gate, const struct resolved_policy *bound, bool unhides)
{
    /* What it hides or freezes stays so, whichever grant leads there, unless one names that very
     * path. */
    for_each (mask, &bound->plan.masks)
        if (!unhides || mask->kind < MASK_STUB)
            vector_push(gate->arena, &gate->request.plan.imposed, *mask);
    struct plan *copy = arena_alloc(gate->arena, sizeof *copy);
    *copy = bound->plan;
    vector_push(gate->arena, &gate->request.plan.bounds, {copy, unhides});
    /* So do the sources of its secrets, even those that the request has dropped or replaced. */
    for_each (source, &bound->policy.secret_sources)
        vector_push(gate->arena, &gate->request.policy.secret_sources, *source);
}

int gate_level_of_writing(const struct plan *plan, const char *real)
{
    return real && plan->real_home && path_below(plan->real_home, real) ? 3 : 0;
}

static bool may_need_approval(const struct gate *gate)
{
    return gate->level >= gate->rules.approve_from ||
           (gate->argv && tools_judge(&gate->request.settings, gate->argv).verdict == TOOL_ASK);
}

/* Lists what the plan reaches on the host. From here on, the run may use only those very files. */
static bool list_paths(struct gate *gate, struct error *error)
{
    struct resolved_policy *request = &gate->request;
    if (!plan_protect(&request->plan, error))
        return false;
    struct plan duplicate = plan_duplicate(&request->plan);
    if (!resolved_policy_list_accesses(request, gate->issuing ? &request->plan : &duplicate, error))
        return false;
    gate->lists_paths = true;
    gate->level = MAX(gate->level, request->plan.level);
    for_each (host_access, &request->accesses)
        if (host_access->key == KEY_COPY_OUT)
            gate->level =
                MAX(gate->level, gate_level_of_writing(&request->plan, host_access->path));
    return true;
}

/* Resolves the plan and sets the level. The paths are listed only if they are to be compared with a
 * bound or shown to a person, so a plain run does not pay for that. */
static bool resolve_request(struct gate *gate, struct error *error)
{
    struct plan *plan = &gate->request.plan;
    if (!plan_resolve(plan, error))
        return false;
    gate->level = plan->level;
    /* A later caller's bounds may be compared with what a live sandbox has copied. */
    const bool copies = plan->policy->copy_in.count > 0 || plan->policy->copy_out.count > 0;
    if (gate_is_bounded(gate) || gate->issuing || (gate->subject == SUBJECT_START && copies))
        return list_paths(gate, error);
    for_each (copy, &plan->policy->copy_out) {
        const char *real = plan_resolve_destination(plan, copy->destination, &(struct error){0});
        gate->level = MAX(gate->level, gate_level_of_writing(plan, real));
    }
    return !may_need_approval(gate) || list_paths(gate, error);
}

bool gate_judge_level(struct gate *gate, bool widened, struct result *result)
{
    result->level = gate->level;
    if (gate->has_token && !gate_judge_token(gate, result))
        return false;
    if (gate->level > gate->rules.max_level) {
        error_set(&result->error, "this run is level L%d, and gate.max_level is L%d", gate->level,
                  gate->rules.max_level);
        return gate_deny(gate, result, "ceiling", keys[KEY_MAX_LEVEL].name);
    }
    if (gate->level >= gate->rules.approve_from)
        gate_raise_concern(gate, text_format(gate->arena, "it is level L%d", gate->level));
    /* A token's approval was for the token's grants, and none was given for passing this ceiling.
     */
    if (!widened &&
        (gate->level < gate->rules.approve_from || (gate->has_token && gate->token.approved)))
        gate->concerns.count = 0;
    return true;
}

static bool judge(struct gate *gate, struct result *result)
{
    const char *result_file = gate->request.plan.result_file;
    bool widened = false;
    if (!resolve_request(gate, &result->error) || !gate_find_module(gate, &result->error))
        return false;
    if (!gate_judge_bounds(gate, &widened, result) || !gate_judge_level(gate, widened, result))
        return false;
    if (!gate_resolve_files(gate, &result->error))
        return false;
    if (result_file && gate->concerns.count > 0)
        vector_push(gate->arena, &gate->request.accesses, {result_file, ACCESS_WRITE, KEY_COUNT});
    return true;
}

bool gate_judge(struct gate *gate, struct result *result)
{
    return judge(gate, result) || gate_withhold_outcome(gate, result);
}

bool gate_ask(struct gate *gate, struct result *result)
{
    gate->approved = approval_ask(gate, &result->error);
    if (!record_approval(gate, gate->approved ? NULL : result->error.message, &result->error))
        return false;
    if (!gate->approved)
        return gate_deny(gate, result, "approval", gate->concerns.items[0]);
    return true;
}

bool gate_spend(struct gate *gate, const struct token *token, struct result *result)
{
    bool reused = false;
    if (token->once && !token_spend(token, gate->arena, &reused, &result->error))
        return reused && gate_deny(gate, result, "token", "reused");
    return true;
}

bool gate_admit(struct gate *gate, struct result *result)
{
    gate->request.plan.only_judged_paths = gate->lists_paths;
    if (gate->concerns.count > 0) {
        if (!gate_ask(gate, result))
            return false;
        if (!plan_refresh(&gate->request.plan, &result->error))
            return gate_withhold_outcome(gate, result);
    }
    return !gate->has_token || (gate_spend(gate, &gate->token, result) &&
                                record_token(gate, "used", &gate->token, &result->error));
}
