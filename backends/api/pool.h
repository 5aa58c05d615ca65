/* The warm pool: gVisor sandboxes that have booted, and have no files and no command yet.
 *
 *     pool --- keeper --- init --- runsc --- guest init, waiting        one keeper for each sandbox
 *      |         :
 *      '--- bx run --- furnisher
 *
 * The pool passes a caller to a keeper, who hands over the sandbox's channels and cgroups. From
 * then on the caller is its supervisor, as after a cold start. Its furnisher builds the guest's
 * whole root from the caller's own view, and mounts it at LATE_ROOT, from where it propagates to
 * runsc. So a pool holds nothing of a run's policy but its shape, and never sees a path, an
 * argument or a variable. The keeper destroys the sandbox when the caller hangs up. */
#pragma once

#include "backends/api/backend.h"

enum { LARGEST_POOL = 64 };

struct pool_options {
    const struct policy *policy;
    unsigned size;
    uint64_t idle_ms; /* or NO_LIMIT */
    /* What becomes of a pool of this shape that is there already. */
    enum { RIVAL_ADAPTS, RIVAL_STAYS, RIVAL_ENDS } rival;
    /* Called once, when all are ready; or NULL. */
    void (*on_ready)(void *argument);
    void *argument;
};

/* serve.c: returns when it is stopped or has been idle. */
bool pool_serve(struct arena *arena, const struct pool_options *wanted, struct error *error);

/* What a pool says of itself. Pools of older releases answer too, so this only ever grows at its
 * end. */
struct pool_state {
    int32_t pid;
    uint32_t size, ready, running;
    uint64_t served, missed, idle_ms;
    char shape[256];
    char failure[512]; /* why the last sandbox could not be built, or "" */
    char build[96];    /* see pool_build */
};

struct pool_states {
    VECTOR_OF(struct pool_state);
};

/* address.c */
/* Asks each of the caller's pools how it is. With `stop`, also ends it, and waits for that. */
bool pool_survey(struct arena *arena, bool stop, struct pool_states *states, struct error *error);
/* Text that tells this executable from any other. */
const char *pool_build(struct arena *arena);
