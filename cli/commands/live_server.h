/* The life of a live sandbox's monitor, from the gate's admission to the last record in the log. */
#pragma once

#include "backends/api/live.h"
#include "cli/gate/gate.h"
#include "cli/store/checkpoint/checkpoints.h"
#include "cli/store/live/registry.h"
#include "cli/store/workspace_io.h"

struct live_server {
    struct live_hooks hooks;
    struct gate *gate; /* it has admitted the request, and holds the policy and the plan */
    const struct options *options;
    struct live_entry entry; /* claimed */
    int owner;               /* see monitor_options */
    struct sandbox_options sandbox_options;

    struct workspace_io io;
    struct checkpoints checkpoints;
    int image, listener;
    struct sandbox *sandbox;
    struct monitor *monitor;
    int64_t began; /* when it was ready */
};

/* Builds the sandbox, and publishes its record. On failure nothing is left, and the result says
 * why.
 */
bool live_server_open(struct live_server *server, struct result *result);
/* Serves it until it ends, and then saves its changes and removes it. */
void live_server_run(struct live_server *server, struct result *result);
/* Removes one that nobody has learnt of. */
void live_server_abandon(struct live_server *server, struct result *result);

/* live_changes.c: the hooks and requests that save the sandbox's changes. */
/* Call this once the monitor is open. */
bool live_changes_open(struct live_server *server, struct error *error);
/* Returns false if the request is not about changes. */
bool live_changes_answer(struct live_server *server, const struct live_view *view,
                         const char *request, int client);
void live_changes_add_status(struct live_server *server, const struct live_view *view,
                             json_t *status);
/* Keeps the changes and copies files out, once no process is left. Returns the answer to `bx stop`;
 * or NULL, with an error in the result, if the sandbox has files that must not be lost yet. */
json_t *live_changes_finish(struct live_server *server, enum live_end_reason reason,
                            struct result *result);
