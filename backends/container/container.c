/* The container backend: the command runs in the jail itself, on the host's kernel. */
#include "backends/runtime/jail/sandbox.h"

/* It starts fastest, so it is the choice for all trusted code. */
static int rank(struct arena *arena, const struct policy *policy)
{
    (void)arena, (void)policy;
    return 3;
}

static bool create(struct sandbox *sandbox, struct result *result)
{
    return jail_open(&sandbox->jail, &(struct engine){.takes_caller_pipes = true}, result) &&
           jail_launch(&sandbox->jail, result);
}

/* It has no check of its own, since the doctor tries the jail itself on it. */
const struct backend container_backend = {
    .name = "container",
    .rank = rank,
    .features = {[FEATURE_IMAGE] = {true},
                 [FEATURE_SOCKET] = {true},
                 [FEATURE_NETWORK] = {true},
                 [FEATURE_HOST_NETWORK] = {true},
                 [FEATURE_LIVE] = {true}},
    .create = create,
};
