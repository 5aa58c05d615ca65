/* A policy with its paths resolved, so that it can be compared with another. */
#pragma once

#include "backends/api/plan.h"
#include "cli/config/settings.h"

enum access { ACCESS_READ, ACCESS_WRITE, ACCESS_CONNECT };

/* Something of the host's that a policy gives, with all that is below it. */
struct host_access {
    const char *path; /* real, if it exists */
    enum access access;
    enum key_id key; /* KEY_COUNT for what no key grants */
};

struct resolved_policy {
    const char *name; /* for messages */
    struct settings settings;
    struct policy policy;
    struct plan plan; /* of what can be resolved */
    struct {
        VECTOR_OF(struct host_access);
    } accesses;
    struct {
        VECTOR_OF(struct plan_pin);
    } files; /* the certificates and the secrets, as the gate has resolved them */
};

/* Fills in the rest from `settings`. A path that passes through a link in the project reaches
 * nothing. */
bool resolved_policy_resolve(struct resolved_policy *resolved, struct error *error);

/* Fails if a path that `resolved` has resolved leads to another file now. */
bool resolved_policy_still_holds(const struct resolved_policy *resolved, struct error *error);

/* policy_diff.c: whether `bound` gives this access to the host. */
bool resolved_policy_gives(const struct resolved_policy *bound, const struct host_access *wanted);
