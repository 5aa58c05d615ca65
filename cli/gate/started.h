/* What a client knows of how a live sandbox was started. Private to this directory. */
#pragma once

#include "cli/gate/exec.h"

/* From the record. */
struct exported_gate {
    bool has_rules; /* tool rules, a ceiling or a token */
    bool timeout_is_default;
};

/* From the monitor. */
struct started {
    /* The ceilings, the token and the rules, as they were. Of a bound's plan, only the masks are
     * there. `request` is free for the use that is being judged. */
    struct gate gate;
    /* What the sandbox was given. Of its plan, only the workspace, `cwd` and the masks are there.
     */
    struct resolved_policy sandbox;
    int level;
    struct strings writable; /* the host's paths that its commands can change */
};

/* exported.c: also sets the gate's level and audit mode, and the request's policy. */
struct exported_gate gate_import(struct gate *gate, const json_t *exported);

/* description.c: reads what gate_describe has written. */
bool started_read(struct started *started, struct arena *arena, const json_t *description,
                  struct error *error);

/* use.c */
/* Loads the caller's bounds from `options`. It sets `gate->started` if there are any, or if there
 * is a `request` to send for that. */
bool gate_open_use(struct gate *gate, const struct live_entry *entry, const struct options *options,
                   const char *request, struct result *result);
/* Judges what the use adds to the sandbox, which is in the request's settings and accesses. `level`
 * is that of the addition, or -1. */
bool gate_judge_use(struct gate *gate, int level, struct result *result);
/* Whether a bound of either gate names the programs that may run: "token", "ceiling" or NULL. */
const char *gate_bound_naming_programs(const struct gate *gate);

/* writable.c: these pass if there is no `gate->started`. */
/* Fails if `named` has led to `real` through a link that a command can have made. `real` is NULL
 * for a pipe. */
bool gate_check_links(const struct gate *gate, const char *named, const char *real,
                      struct error *error);
/* Fails if a command can have chosen or changed a file that these settings were read from. */
bool gate_check_ceiling_files(const struct gate *gate, const struct settings *settings,
                              struct error *error);

/* foreign.c: judges the sandbox itself by those of the caller's bounds that it was not started
 * under. If there are any, it raises `*level` to the sandbox's. */
bool gate_judge_foreign(struct gate *gate, int *level, bool *widened, struct result *result);
bool gate_has_foreign_bound(const struct gate *gate);
/* Whether the caller's token is the one that the sandbox was started with. */
bool gate_has_same_token(const struct gate *gate);
bool gate_has_same_approver(const struct gate *gate);
