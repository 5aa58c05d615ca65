/* Compares what a policy asks for with what a backend supports. */
#include "backends/api/backend.h"

bool backend_require(const struct backend *backend, enum feature feature, struct error *error)
{
    static const char *const names[FEATURE_COUNT] = {
        [FEATURE_IMAGE] = "--image",       [FEATURE_SOCKET] = "--socket",
        [FEATURE_NETWORK] = "a network",   [FEATURE_HOST_NETWORK] = "--net host",
        [FEATURE_LIVE] = "live sandboxes",
    };
    const struct support *support = &backend->features[feature];
    if (support->supported)
        return true;
    if (support->refusal)
        error_set(error, "%s", support->refusal);
    else
        error_set(error, "the %s backend does not support %s", backend->name, names[feature]);
    return fail_advising(error, "%s",
                         support->remedy ? support->remedy : "choose another with --backend");
}

bool backend_check_policy(const struct backend *backend, const struct policy *policy,
                          struct error *error)
{
    bool wanted[FEATURE_COUNT] = {
        [FEATURE_IMAGE] = policy->image != NULL,
        [FEATURE_NETWORK] = policy->network != NETWORK_NONE || policy->published.count > 0,
        [FEATURE_HOST_NETWORK] = policy->network == NETWORK_HOST,
    };
    for_each (grant, &policy->grants)
        wanted[FEATURE_SOCKET] |= grant->kind == GRANT_SOCKET;
    for (enum feature feature = 0; feature < FEATURE_COUNT; feature++)
        if (wanted[feature] && !backend_require(backend, feature, error))
            return false;
    return true;
}
