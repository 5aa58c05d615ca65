/* What the pool, its keepers and their callers share, and what the jail leaves to them. */
#pragma once

#include "backends/api/pool.h"
#include "backends/runtime/jail/jail.h"
#include "backends/runtime/jail/supervisor.h"

enum { ASK_CLAIM, ASK_STATE, ASK_STOP, ASK_RESIZE };

/* A caller's one message. Pools of older releases are asked too, so these keep their numbers. */
struct pool_request {
    uint32_t type, size;
    uint64_t idle_ms;
};

/* Follows the handles, from a keeper of the same build. */
struct offer {
    struct identity identity;
    cpu_set_t cores;
    bool pinned;
    int versions[CGROUP_LIMITS]; /* of the cgroup that holds each wall, or 0 */
};

struct claim {
    int keeper;
    int handles[HANDLE_COUNT];
    struct offer offer;
    pid_t helpers[2];
    /* Until it is, nothing has been used up or has run, and a cold start can take over. */
    bool committed;
};

struct berth {
    int pool; /* the keeper's link to it */
};

/* address.c */
/* What a sandbox must have been booted with to serve this policy, for people. */
const char *pool_shape(struct arena *arena, const struct policy *policy);
/* The name of the socket: a hash of that, and of all else that a parked sandbox is bound to. */
const char *pool_name(struct arena *arena, const struct policy *policy, const char *runsc);
/* The sockets' directory, or -1. It is made only if `error` is given. */
int pool_directory(struct arena *arena, struct error *error);
/* A connection with the request sent, or -1. A socket that nobody listens on is removed. */
int pool_ask(int directory, const char *name, const struct pool_request *request);
/* Fails with EADDRINUSE if a pool is there. */
int pool_listen(int directory, const char *name);
/* Removes the socket if nobody listens on it. */
void pool_sweep(int directory, const char *name);
/* Whether the other end is this user's, and is in no sandbox. */
bool pool_trusts(int connection);

/* messages.c: `size` is what read(2) returned. */
bool pool_parse_request(struct pool_request *request, const void *bytes, ssize_t size);
bool pool_parse_state(struct pool_state *state, const void *bytes, ssize_t size);

/* keeper.c */
/* Boots one sandbox, and returns when it is gone. */
void keeper_run(struct arena *arena, const struct policy *policy, int link);
/* In the place of supervising. */
bool keeper_hold(struct jail *jail, struct supervisor *supervisor, struct result *result);

/* claim.c */
/* False if no sandbox is to be had. Otherwise claim_release must follow. */
bool claim_take(struct claim *claim, const struct job *job, const char *runsc);
/* In the place of making cgroups and choosing cores. False if a cold start would have firmer walls.
 */
bool claim_adopt(struct claim *claim, struct jail *jail, struct result *result);
/* In the place of launching init. */
bool claim_furnish(struct claim *claim, struct jail *jail, struct supervisor *supervisor,
                   struct result *result);
void claim_release(struct claim *claim);

/* furnish.c: each runs in a process of its own, and reports on `link`. */
_Noreturn void furnish_files(const struct claim *claim, const struct jail *jail, int link);
_Noreturn void furnish_network(const struct claim *claim, const struct jail *jail, int link);
