/* Parses the messages between a pool and its callers. Either may be of another release. */
#include "backends/runtime/pool/internal.h"

#include <sys/param.h>

bool pool_parse_request(struct pool_request *request, const void *bytes, ssize_t size)
{
    if (size != sizeof *request)
        return false;
    memcpy(request, bytes, sizeof *request);
    return request->type < ASK_RESIZE ||
           (request->type == ASK_RESIZE && request->size >= 1 && request->size <= LARGEST_POOL &&
            request->idle_ms <= INT64_MAX / 2 / MILLISECOND);
}

bool pool_parse_state(struct pool_state *state, const void *bytes, ssize_t size)
{
    *state = (struct pool_state){0};
    if (size <= 0)
        return false;
    memcpy(state, bytes, MIN((size_t)size, sizeof *state));
    state->shape[sizeof state->shape - 1] = state->failure[sizeof state->failure - 1] =
        state->build[sizeof state->build - 1] = '\0';
    return true;
}
