/* A caller's ceiling or token is foreign to a sandbox that was not started under it. Nothing can be
 * narrowed or hidden in a sandbox that runs, so it must already be within such a bound. */
#include "backends/base/path.h"
#include "cli/gate/started.h"
#include "cli/gate/tools.h"

#include <sys/param.h>

bool gate_has_same_token(const struct gate *gate)
{
    const struct gate *started = &gate->started->gate;
    return gate->has_token && started->has_token && text_equal(gate->token.id, started->token.id) &&
           text_equal(gate->token.key, started->token.key);
}

bool gate_has_same_approver(const struct gate *gate)
{
    const char *own = gate->rules.approver;
    const char *other = gate->started->gate.rules.approver;
    return own && other ? text_equal(own, other) : own == other;
}

/* One file can stand for other paths in another directory, so those are compared too. */
static bool is_same_ceiling(const struct resolved_policy *a, const struct resolved_policy *b)
{
    bool same = a->accesses.count == b->accesses.count;
    for (size_t i = 0; same && i < a->accesses.count; i++)
        same = text_equal(a->accesses.items[i].path, b->accesses.items[i].path) &&
               a->accesses.items[i].access == b->accesses.items[i].access;
    for (enum key_id key = 0; same && key < KEY_COUNT; key++) {
        const struct setting *own = &a->settings.of[key];
        const struct setting *other = &b->settings.of[key];
        same = own->count == other->count;
        for (size_t i = 0; same && i < own->count; i++)
            same = text_equal(own->items[i].text, other->items[i].text);
    }
    return same;
}

/* An approval at the start counts only if this caller's approver gave it, or this caller's token.
 */
static bool has_judged_start(const struct gate *gate, const struct resolved_policy *ceiling)
{
    const struct gate *started = &gate->started->gate;
    if (!gate_has_same_approver(gate) || (started->token.approved && !gate_has_same_token(gate)))
        return false;
    for_each (own, &started->ceilings)
        if (is_same_ceiling(own, ceiling))
            return true;
    return false;
}

static bool refuse(struct gate *foreign, const char *what, struct result *result)
{
    return gate_deny(foreign, result, foreign->ceilings.count > 0 ? "ceiling" : "token", what);
}

static bool is_subset(const struct strings *some, const struct strings *all)
{
    for_each (text, some)
        if (!strings_contain(all, *text))
            return false;
    return true;
}

/* A bound's `allow` rules also limit what child processes can start. */
static bool check_programs(struct gate *foreign, const struct resolved_policy *sandbox,
                           struct result *result)
{
    for_each (allowed, &foreign->request.policy.program_lists) {
        bool enforced = false;
        for_each (present, &sandbox->policy.program_lists)
            enforced |= is_subset(present, allowed);
        if (enforced)
            continue;
        error_set(&result->error, "the sandbox %s has programs that your `allow` rules do not name",
                  foreign->sandbox);
        return refuse(foreign, keys[KEY_TOOLS_ALLOW].name, result);
    }
    return true;
}

/* A mask has no effect on a grant of that very path. */
static bool is_inside(const char *path, const char *grant)
{
    const char *relative = path_below(path, grant);
    return relative && *relative;
}

/* Whether the sandbox has, through this access, what the mask would have kept from it. */
static bool exposes(const struct resolved_policy *sandbox, const struct host_access *given,
                    const struct plan_mask *mask)
{
    const bool only_protects = mask->kind == MASK_FREEZE || mask->files || mask->creates;
    if (!is_inside(mask->path, given->path) || (only_protects && given->access != ACCESS_WRITE))
        return false;
    for_each (own, &sandbox->plan.masks)
        if (own->kind >= (only_protects ? MASK_FREEZE : MIN(mask->kind, MASK_STUB)) &&
            path_below(mask->path, own->path) && is_inside(own->path, given->path))
            return false;
    return path_exists(mask->path);
}

static bool check_masks(struct gate *foreign, const struct resolved_policy *sandbox,
                        struct result *result)
{
    for_each (mask, &foreign->request.plan.imposed) {
        for_each (given, &sandbox->accesses) {
            if (!exposes(sandbox, given, mask))
                continue;
            error_set(&result->error, "the sandbox %s can %s %s, and your ceiling or token cannot",
                      foreign->sandbox, mask->kind == MASK_FREEZE ? "write" : "read", mask->path);
            return refuse(foreign, keys[mask->kind == MASK_FREEZE ? KEY_RO : KEY_HIDE].name,
                          result);
        }
    }
    return true;
}

static bool check_secret_sources(struct gate *foreign, const struct resolved_policy *sandbox,
                                 struct result *result)
{
    for_each (source, &foreign->request.policy.secret_sources) {
        const char *variable = text_after(*source, "env:");
        if (!variable || strings_contain(&sandbox->policy.secret_sources, *source) ||
            !variable_is_covered(&sandbox->policy.env_pass, variable))
            continue;
        error_set(&result->error, "the sandbox %s was passed a variable that holds a secret",
                  foreign->sandbox);
        return refuse(foreign, keys[KEY_ENV_PASS].name, result);
    }
    return true;
}

/* An approval was for the command with the files that a new sandbox has. */
static bool check_token(struct gate *foreign, struct result *result)
{
    if (!foreign->has_token || !foreign->token.approved)
        return true;
    error_set(&result->error, "the token was approved as it is, and has not started this sandbox");
    return gate_deny(foreign, result, "token", "sandbox");
}

/* The monitor logs the end of a command that goes on without its client. */
static bool check_audit(struct gate *foreign, struct result *result)
{
    if (foreign->rules.audit == AUDIT_OFF || foreign->started->gate.rules.audit != AUDIT_OFF)
        return true;
    error_set(&result->error, "the sandbox %s was started with audit.mode = off", foreign->sandbox);
    return refuse(foreign, keys[KEY_AUDIT].name, result);
}

/* The caller's gate, with only its foreign bounds. */
static struct gate foreign_part(const struct gate *gate)
{
    struct gate foreign = *gate;
    foreign.ceilings = (__typeof__(foreign.ceilings)){0};
    for_each (ceiling, &gate->ceilings)
        if (!has_judged_start(gate, ceiling))
            vector_push(gate->arena, &foreign.ceilings, *ceiling);
    foreign.has_token &= !gate_has_same_token(gate);
    return foreign;
}

bool gate_has_foreign_bound(const struct gate *gate)
{
    const struct gate foreign = gate->started ? foreign_part(gate) : *gate;
    return gate_is_bounded(&foreign);
}

bool gate_judge_foreign(struct gate *gate, int *level, bool *widened, struct result *result)
{
    const struct resolved_policy *sandbox = &gate->started->sandbox;
    struct gate foreign = foreign_part(gate);
    if (!gate_is_bounded(&foreign))
        return true;
    foreign.subject = SUBJECT_SANDBOX;
    foreign.argv = NULL;
    foreign.request = *sandbox;
    /* These collect what the foreign bounds would impose. */
    foreign.request.policy.secret_sources = (struct strings){0};
    foreign.request.policy.program_lists = (__typeof__(sandbox->policy.program_lists)){0};
    *level = MAX(*level, gate->started->level);
    if (check_token(&foreign, result) && gate_judge_bounds(&foreign, widened, result) &&
        check_programs(&foreign, sandbox, result) && check_masks(&foreign, sandbox, result) &&
        check_secret_sources(&foreign, sandbox, result) && check_audit(&foreign, result)) {
        gate->concerns = foreign.concerns;
        return true;
    }
    return fail_advising(&result->error, "start a sandbox under your own ceiling or token, and use "
                                         "it from the same directory; see bx-gate(7)");
}
