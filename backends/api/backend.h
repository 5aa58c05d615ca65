/* What a backend declares about itself, and the table of them in registry.c. In every field, zero
 * means that the backend supports nothing and needs nothing. */
#pragma once

#include "backends/api/policy.h"
#include "backends/api/result.h"

struct command;
struct doctor;
struct jail;
struct sandbox;

/* What a policy or a caller can ask for, and not every backend can do. */
enum feature {
    FEATURE_IMAGE,
    FEATURE_SOCKET,
    FEATURE_NETWORK,      /* an allowlist, published ports or the host's network */
    FEATURE_HOST_NETWORK, /* the last of those */
    FEATURE_LIVE,         /* see live.h */
    FEATURE_COUNT,
};

struct support {
    bool supported;
    const char *refusal, *remedy; /* if it is not; NULL for a general message */
};

/* A kind of file that bx reads from the host for a backend to run, in place of a program. */
struct module_format {
    const char *description; /* as in "FILE is a WebAssembly module" */
    const char *suffix;
    char magic[4];
};

/* An entry point by which bx runs itself inside a sandbox. The user never types it. */
struct hidden_subcommand {
    const char *name;
    int (*main)(struct arena *arena, char **arguments);
};

/* For a backend whose sandboxes are worth creating early; see pool.h. */
struct pool_support {
    /* Returns text that changes whenever the engine does, or NULL if there is no engine. */
    const char *(*engine_stamp)(struct arena *arena, struct error *error);
    /* Boots a guest in a jail that has been through jail_init. It gets its files later, from a run
     * with a policy like `served`. */
    bool (*create_early)(struct jail *jail, const struct policy *served, struct result *result);
};

struct backend {
    const char *name;
    bool contains_untrusted; /* untrusted code may run on it */
    /* With `backend = auto`, the backend with the highest rank for the policy is chosen. One with
     * rank 0, or without this function, is used only when it is named. */
    int (*rank)(struct arena *arena, const struct policy *policy);
    const struct module_format *modules; /* if it runs those, and no program of the host's */
    struct support features[FEATURE_COUNT];

    /* The life cycle; see runtime/jail/sandbox.h. Only `create` is required. */
    bool (*create)(struct sandbox *sandbox, struct result *result);
    bool (*exec)(struct sandbox *sandbox, const struct command *command, struct result *result);
    void (*wait)(struct sandbox *sandbox, struct result *result);
    /* Closes what `create` has opened, even if that failed, provided that it has set the sandbox's
     * `state`. The jail is gone by then. */
    void (*release)(struct sandbox *sandbox);

    const struct pool_support *pool;
    void (*check)(struct doctor *doctor);        /* its part of `bx doctor`; see doctor.h */
    const struct hidden_subcommand *subcommands; /* the last has a NULL name */
};

/* Ends with NULL. */
extern const struct backend *const backends[];

/* Returns the backend of this name, or NULL. */
const struct backend *backend_named(const char *name);
/* Returns the backend whose modules start as the regular file at `path` does, or NULL. */
const struct backend *backend_for_module(const char *path);
/* Returns the backend whose modules have the suffix that `name` has, or NULL. */
const struct backend *backend_for_suffix(const char *name);
/* Returns the backend that the policy names, or else the one that its trust level calls for. */
const struct backend *backend_for_policy(struct arena *arena, const struct policy *policy);
/* Returns the backend of this name if it has pools, or for "auto" the first that has; or NULL. */
const struct backend *backend_for_pool(const char *name);
/* Like backend_for_policy, unless the command `program` is a module. `file` is its host path, or
 * NULL if there is none. Returns NULL if the policy names a backend that cannot run that module. */
const struct backend *backend_choose(struct arena *arena, const struct policy *policy,
                                     const char *program, const char *file, struct error *error);
/* Fails, with the backend's own words, if it lacks something that the policy asks for. */
bool backend_check_policy(const struct backend *backend, const struct policy *policy,
                          struct error *error);
bool backend_require(const struct backend *backend, enum feature feature, struct error *error);
/* Returns the hidden subcommand of this name, or NULL. */
const struct hidden_subcommand *backend_find_subcommand(const char *name);
