/* From the options, the ceilings and the token to the policy that is asked for. */
#include "backends/base/path.h"
#include "cli/gate/gate.h"

#include <stdlib.h>

static bool take_token(struct gate *gate, const char *given, struct result *result)
{
    const char *fault = NULL;
    gate->granted.name = "the token";
    if (!token_read(&gate->token, gate->arena, given, &gate->rules.keys, &fault, &result->error))
        return fault && gate_deny(gate, result, "token", fault);
    gate->has_token = true;
    if (!token_settings(&gate->token, &gate->granted.settings, gate->arena, &result->error) ||
        !token_settings(&gate->token, &gate->request.settings, gate->arena, &result->error))
        return false;
    if (!token_paths_hold(&gate->granted.settings, &result->error))
        return gate_deny(gate, result, "token", "moved");
    if (!boundary_resolve(&gate->granted, &result->error))
        return false;
    /* As an outline, which git takes for unchanged. */
    for_each (path, &gate->token.hidden)
        vector_push(gate->arena, &gate->granted.view.masks,
                    {.kind = path_is_directory(*path) ? MASK_HIDE : MASK_OUTLINE, .path = *path});
    for_each (path, &gate->token.frozen)
        vector_push(gate->arena, &gate->granted.view.masks, {.kind = MASK_FREEZE, .path = *path});
    return true;
}

/* A message that quoted it would show a line of any file that bx can read. */
static bool withhold_profile(const char *profile, struct error *error)
{
    if (!profile || !strchr(profile, '/') || text_after(error->message, "--"))
        return false;
    error_set(error, "%.400s is not a valid profile", profile);
    return fail_advising(error, "`bx profile check` says why");
}

bool gate_settle(struct gate *gate, const struct options *options, bool issuing,
                 struct result *result)
{
    struct boundary *request = &gate->request;
    struct error *error = &result->error;
    const char *inherited = issuing ? NULL : getenv("BX_TOKEN");
    gate->flags_only_tighten = inherited && *inherited;
    const char *token = options->token            ? options->token
                        : inherited && *inherited ? text_format(gate->arena, "%s", inherited)
                                                  : NULL;
    /* Or `-e '*'` would hand it to the command. */
    unsetenv("BX_TOKEN");
    if (!gate_find_ceilings(gate, &options->ceilings, error) ||
        (token && !take_token(gate, token, result)))
        return false;
    gate->knows_bounds = true;
    if (!(token ? options_apply(options, options->profile, &request->settings, error)
                : options_settle(options, &request->settings, error)))
        return (token || gate->ceilings.count > 0) && withhold_profile(options->profile, error);
    if (!gate_narrow(gate, result))
        return false;
    bool bounded = gate->ceilings.count > 0 || token || issuing;
    gate->has_policy = bounded ? boundary_resolve(request, error)
                               : settings_resolve(&request->settings, &request->policy, error);
    if (gate->has_policy && gate->rules.require_token && !token && !issuing) {
        error_set(error, "a token is required here");
        error_advise(error, "pass one with --token; see bx-gate(7)");
        return gate_deny(gate, result, "token", "missing");
    }
    return gate->has_policy;
}
