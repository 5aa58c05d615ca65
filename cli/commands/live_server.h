/* The life of a live sandbox's monitor, from the gate's admission to the last record in the log. */
#pragma once

#include "backends/api/live.h"
#include "cli/gate/gate.h"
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
    int image, listener;
    struct sandbox *sandbox;
    struct monitor *monitor;
};

/* Builds the sandbox, and publishes its record. On failure nothing is left, and the result says
 * why.
 */
bool live_server_open(struct live_server *server, struct result *result);
/* Serves it until it ends, and then saves its changes and removes it. */
void live_server_run(struct live_server *server, struct result *result);
/* Removes one that nobody has learnt of. */
void live_server_abandon(struct live_server *server, struct result *result);
