/* What the pool, its slot processes and their callers share. Private to this directory. */
#pragma once

#include "backends/api/pool.h"
#include "backends/runtime/pool/lease.h"

enum { ASK_LEASE, ASK_STATE, ASK_STOP, ASK_RESIZE };

/* A caller's one message. Pools of older releases are asked too, so these keep their numbers. */
struct pool_request {
    uint32_t type, size;
    uint64_t idle_ms;
};

/* address.c */
/* Describes, for people, what a sandbox must have been booted with to serve this policy. */
const char *pool_shape(struct arena *arena, const struct policy *policy);
/* Returns the socket's name: a hash of the shape, and of all else that a booted sandbox depends on.
 */
const char *pool_name(struct arena *arena, const struct policy *policy, const char *engine_stamp);
/* Opens the sockets' directory, or returns -1. It is created only if `error` is given. */
int pool_directory(struct arena *arena, struct error *error);
/* Returns a connection with the request sent, or -1. A socket that nobody listens on is removed. */
int pool_ask(int directory, const char *name, const struct pool_request *request);
/* Fails with EADDRINUSE if a pool is there. */
int pool_listen(int directory, const char *name);
/* Removes the socket if nobody listens on it. */
void pool_sweep(int directory, const char *name);

/* messages.c: `size` is what read(2) returned. */
bool pool_parse_request(struct pool_request *request, const void *bytes, ssize_t size);
bool pool_parse_state(struct pool_state *state, const void *bytes, ssize_t size);

/* slot.c: boots one sandbox, and returns when it is gone. `link` leads to the pool. */
void slot_run(struct arena *arena, const struct pool_options *options, int link);

/* setup.c: each runs in a helper process, and reports on `link`. */
_Noreturn void setup_files(const struct lease *lease, const struct jail *jail, int link);
_Noreturn void setup_network(const struct lease *lease, const struct jail *jail, int link);
