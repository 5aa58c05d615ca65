/* The gate of a live sandbox. `bx start` passes it once for the grants. Every later use is judged
 * twice: by what the sandbox was started under, and by the caller's own ceilings and token.
 *
 * The sandbox's record holds only what a plain command needs. Whatever else there is to judge by
 * stays in the monitor's memory, and a client asks for it with GATE_REQUEST. */
#pragma once

#include "backends/api/sandbox.h"
#include "cli/gate/gate.h"
#include "cli/store/live/registry.h"

#define GATE_REQUEST "gate"
/* The same for judging a path of the host. Its masks cover what has appeared since the start. */
#define GATE_PATHS_REQUEST "gate-paths"

/* start.c */
/* Where the request says nothing, a live sandbox starts at the project's own path, and keeps its
 * changes. The plan has been begun, and nothing in it has been resolved. */
void gate_apply_live_defaults(struct gate *gate);
/* gate_judge, for a request that has no command. gate_admit follows. */
bool gate_judge_start(struct gate *gate, struct result *result);

/* exported.c: what the sandbox's record holds under "gate". */
json_t *gate_export(const struct gate *gate);
/* description.c: a worker's answer to either request. */
json_t *gate_describe(struct gate *gate, const char *request);

/* exec.c: judges `gate->argv` and the options of `bx exec`. It fills in the command's directory and
 * variables, and of the request's policy the limits of one command and what a result reports. */
bool gate_judge_exec(struct gate *gate, const struct live_entry *entry,
                     const struct options *options, struct command *command, struct result *result);
/* use.c: gate_admit, for what gate_judge_exec has passed. */
bool gate_admit_use(struct gate *gate, struct result *result);
/* Logs the failure of either, unless it was a mistake. */
void gate_record_refused_use(struct gate *gate, const struct result *result);

/* Any use of a sandbox but a command. */
struct sandbox_use {
    const char *subcommand;
    const char *token, *last_ceiling;
    struct strings ceilings;
};

/* The rows of --token and --ceiling, for a table of struct action_option. */
// clang-format off
#define SANDBOX_USE_OPTIONS(use)                                                                   \
    {"--token", true, &(use).token}, {"--ceiling", true, &(use).last_ceiling, &(use).ceilings}
// clang-format on

/* use.c: takes such a use through the whole gate, and logs a refusal. On failure, `result` is ready
 * for message_refusal. */
bool gate_pass_use(const struct live_entry *entry, const struct sandbox_use *use,
                   struct result *result);

struct gated_copy {
    bool into_sandbox;
    const char *inside, *host; /* as the user has written them; `host` is NULL for a stream */
    /* The gate's answer: the file that `host` must still lead to, and what the bounds protect. */
    struct judged_path judged;
    struct plan_masks masks;
};

/* copy.c: judges and admits a copy. The gate has no command. gate_record_refused_use follows a
 * failure. */
bool gate_pass_copy(struct gate *gate, const struct live_entry *entry,
                    const struct sandbox_use *use, struct gated_copy *copy, struct result *result);
