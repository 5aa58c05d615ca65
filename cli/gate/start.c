/* The gate of `bx start`. */
#include "backends/api/planner.h"
#include "backends/base/units.h"
#include "cli/gate/exec.h"

#include <sys/param.h>
#include <time.h>

/* The log and the approver are shown the settings, so those change with the policy. */
static void replace_default(struct gate *gate, enum key_id key, const char *text)
{
    settings_add(&gate->request.settings, key, text, ORIGIN_DEFAULT, &(struct error){0});
}

/* A token spells out every key, so its `keep = false` says nothing. Any holder could pass --keep,
 * except with an approved token. */
static bool leaves_keep_open(const struct gate *gate)
{
    const struct value *keep = settings_value(&gate->request.settings, KEY_KEEP);
    return value_is_default(keep) || (gate->has_token && !gate->token.approved &&
                                      text_equal(keep->origin, gate->granted.name));
}

void gate_apply_live_defaults(struct gate *gate)
{
    struct resolved_policy *request = &gate->request;
    struct policy *policy = &request->policy;
    if (settings_is_default(&request->settings, KEY_CHDIR)) {
        replace_default(gate, KEY_CHDIR, "host");
        policy->chdir = NULL;
        policy->host_path = true;
    }
    /* gate_judge reports a workspace that cannot be resolved. */
    if (plan_resolve_workspace(&request->plan, &(struct error){0}) && request->plan.workspace &&
        leaves_keep_open(gate) && (policy->mode == MODE_COW || policy->mode == MODE_COPY)) {
        replace_default(gate, KEY_KEEP, "true");
        policy->keep = true;
    }
}

/* Tells of an early end that nobody has asked for by name. */
static void note_lifetime(struct gate *gate, struct result *result)
{
    const struct policy *policy = &gate->request.policy;
    const struct value *ttl = settings_value(&gate->request.settings, KEY_TTL);
    const uint64_t token_ms = (uint64_t)MAX(policy->expires - time(NULL), 0) * 1000;
    struct notice notice = {NOTICE_LIFETIME};
    if (policy->expires && (policy->ttl_ms == NO_LIMIT || token_ms < policy->ttl_ms)) {
        notice.what = text_format(gate->arena, "the sandbox ends with its token, in %s",
                                  units_duration(gate->arena, token_ms));
        notice.hint = "`bx token issue --ttl` makes one that lasts longer";
    } else if (value_is_default(ttl) && !text_equal(ttl->text, keys[KEY_TTL].fallback)) {
        notice.what = text_format(
            gate->arena, "the sandbox ends after %s, the timeout of its ceiling or its token",
            ttl->text);
        notice.hint = "set resource_limits.ttl there to allow more";
    }
    if (notice.what)
        result_notice(result, gate->arena, notice);
}

bool gate_judge_start(struct gate *gate, struct result *result)
{
    gate->subject = SUBJECT_START;
    if (!gate_judge(gate, result))
        return false;
    if (gate->has_token)
        gate->request.policy.expires = MIN(gate->token.expires, time(NULL) + TOKEN_LONGEST_LIFE);
    note_lifetime(gate, result);
    return true;
}
