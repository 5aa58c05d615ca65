/* The warm pool: sandboxes that have booted, and have no files and no command yet.
 *
 *     pool --- slot --- init --- engine --- guest init, waiting     a slot process for each sandbox
 *      |        :
 *      '--- bx run --- setup helper
 *
 * The pool passes a run to a slot process, which leases it the sandbox's channels and cgroups. From
 * then on the run is the supervisor, as after a cold start. Its helper builds the guest's whole
 * root from the run's own plan, and mounts it at LATE_ROOT, from where it propagates to the engine.
 * So a pool knows only the shape of a run's policy, and never sees a path, an argument or a
 * variable. The slot process destroys the sandbox when the run closes its connection. */
#pragma once

#include "backends/api/backend.h"

enum { LARGEST_POOL = 64 };

struct pool_options {
    const struct backend *backend; /* one that has a `pool` */
    const struct policy *policy;
    unsigned size;
    uint64_t idle_ms; /* or NO_LIMIT */
    /* What to do if a pool of this shape is running already. */
    enum { EXISTING_RESIZE, EXISTING_KEEP, EXISTING_REPLACE } existing;
    /* Called once, when all sandboxes are ready; or NULL. */
    void (*on_ready)(void *argument);
    void *argument;
};

/* Runs a pool. Returns when it is stopped or has been idle. */
bool pool_serve(struct arena *arena, const struct pool_options *wanted, struct error *error);

/* A pool's status. Pools of older releases send this too, so fields are only ever added at its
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

/* Asks each of the caller's pools for its status. With `stop`, also ends it, and waits for that. */
bool pool_survey(struct arena *arena, bool stop, struct pool_states *states, struct error *error);
/* Returns text that tells this executable from any other. */
const char *pool_build(struct arena *arena);
