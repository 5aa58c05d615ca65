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
    struct plan plan;
    struct {
        VECTOR_OF(struct host_access);
    } accesses;
    struct judged_paths files; /* the certificates and the secrets, as the gate has resolved them */
};

/* Fills in the rest from `settings`, for a policy that is only compared or described. Its plan
 * leaves out what cannot be resolved, such as a path that passes through a link in the project. */
bool resolved_policy_resolve(struct resolved_policy *resolved, struct error *error);

/* For a policy whose plan is resolved and protected: fills in `accesses`, and records in the plan
 * where the ends of each copy lead. `compared` gets the masks that count only in a comparison, so
 * for a plan that is going to run, pass a duplicate. */
bool resolved_policy_list_accesses(struct resolved_policy *resolved, struct plan *compared,
                                   struct error *error);

/* policy_diff.c: whether `bound` gives this access to the host. */
bool resolved_policy_gives(const struct resolved_policy *bound, const struct host_access *wanted);
