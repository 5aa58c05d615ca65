/* From the options, the ceilings and the token to the policy that is asked for. */
#include "backends/base/path.h"
#include "cli/gate/started.h"

#include <stdlib.h>

static bool take_token(struct gate *gate, const char *given, struct result *result)
{
    const char *fault = NULL;
    gate->granted.name = "the token";
    if (!token_read(&gate->token, gate->arena, given, &gate->rules.keys, &fault, &result->error))
        return fault && gate_deny(gate, result, "token", fault);
    if (gate->token.file && !gate_check_links(gate, given, gate->token.file, &result->error))
        return gate_deny(gate, result, "token", "malformed");
    gate->token_is_withheld = !gate_may_read_token(gate, given);
    gate->has_token = true;
    if (!token_settings(&gate->token, &gate->granted.settings, gate->arena, &result->error))
        return false;
    gate_limit_lifetime(&gate->granted.settings);
    if (!token_paths_hold(&gate->granted.settings, &result->error)) {
        if (gate->token_is_withheld)
            error_set(&result->error, "a path of the token's now leads elsewhere");
        return gate_deny(gate, result, "token", "moved");
    }
    if (!resolved_policy_resolve(&gate->granted, &result->error))
        return false;
    /* A hidden file gets a stub, which git takes for unchanged. */
    for_each (path, &gate->token.hidden)
        vector_push(gate->arena, &gate->granted.plan.masks,
                    {.kind = path_is_directory(*path) ? MASK_HIDE : MASK_STUB, .path = *path});
    for_each (path, &gate->token.frozen)
        vector_push(gate->arena, &gate->granted.plan.masks, {.kind = MASK_FREEZE, .path = *path});
    return true;
}

/* A caller that is bound by one token could otherwise take up any other that lies on the host. */
static bool check_second_token(struct gate *gate, const char *given, struct result *result)
{
    if (!gate->flags_only_tighten || !given || token_is_literal(given))
        return true;
    error_set(&result->error, "while BX_TOKEN is set, --token takes a token and not a file");
    error_advise(&result->error, "pass the token itself, or unset BX_TOKEN");
    return gate_deny(gate, result, "token", "malformed");
}

bool gate_is_bounded(const struct gate *gate)
{
    return gate->ceilings.count > 0 || gate->has_token;
}

bool gate_describe_request(struct gate *gate, struct error *error)
{
    if (gate_is_bounded(gate) && !resolved_policy_resolve(&gate->request, error))
        gate->has_policy = gate_withhold(gate, &gate->request.settings, error);
    return gate->has_policy;
}

bool gate_load_bounds(struct gate *gate, const struct options *options, struct result *result)
{
    struct error *error = &result->error;
    const char *inherited = gate->issuing ? NULL : getenv("BX_TOKEN");
    gate->flags_only_tighten = inherited && *inherited;
    const char *token = options->token            ? options->token
                        : inherited && *inherited ? text_format(gate->arena, "%s", inherited)
                                                  : NULL;
    /* Or `-e '*'` would hand it to the command. */
    unsetenv("BX_TOKEN");
    gate->expects_token = token != NULL;
    if (!gate_find_ceilings(gate, &options->ceilings, error) ||
        !check_second_token(gate, options->token, result) ||
        (token && !take_token(gate, token, result)))
        return false;
    gate->knows_bounds = true;
    return true;
}

bool gate_require_token(struct gate *gate, struct result *result)
{
    if (!gate->rules.require_token || gate->has_token || gate->issuing)
        return true;
    if (gate->subject != SUBJECT_USE && !gate_describe_request(gate, &result->error))
        return false;
    error_set(&result->error, "a token is required here");
    error_advise(&result->error, "pass one with --token; see bx-gate(7)");
    return gate_deny(gate, result, "token", "missing");
}

/* A request starts from its token, if it has one, and otherwise from a profile. */
static bool load_settings(struct gate *gate, const struct options *options, struct error *error)
{
    struct settings *settings = &gate->request.settings;
    if (!(gate->has_token ? token_settings(&gate->token, settings, gate->arena, error)
                          : options_load(options, settings, error)))
        return false;
    if (gate->has_token || gate->issuing)
        gate_limit_lifetime(settings);
    return !gate->has_token || options_apply(options, options->profile, settings, error);
}

bool gate_load_policy(struct gate *gate, const struct options *options, struct result *result)
{
    struct resolved_policy *request = &gate->request;
    struct error *error = &result->error;
    if (!gate_load_bounds(gate, options, result))
        return false;
    if (!load_settings(gate, options, error))
        return gate_is_bounded(gate) && gate_withhold(gate, &request->settings, error);
    if (!gate_check_profiles(gate, result) || !gate_narrow(gate, result))
        return gate_withhold_outcome(gate, result);
    gate->has_policy = settings_resolve(&request->settings, &request->policy, error);
    if (!gate->has_policy)
        return gate_is_bounded(gate) && gate_withhold(gate, &request->settings, error);
    return gate_require_token(gate, result);
}

bool gate_preview_policy(struct gate *gate, const struct options *options, struct result *result)
{
    /* The lack of a token stops a run, but its policy is known all the same. */
    return gate_load_policy(gate, options, result) ? gate_describe_request(gate, &result->error)
                                                   : gate->has_policy;
}
