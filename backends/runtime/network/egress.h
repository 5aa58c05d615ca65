/* Outbound connections from a sandbox whose network is empty, and inbound ones to its published
 * ports.
 *
 *     bx --- broker            in the host's network: resolves, checks and connects; all that it
 *             |                parses from the sandbox is a host and a port
 *             '- relay         in the sandbox's network, without files or privileges: answers DNS,
 *                              parses TLS and HTTP, puts in secrets, and copies the bytes
 *
 * The command's process opens the sockets in the sandbox's network and sends them to the broker,
 * which starts the relay when the first of them is used. bx itself only reads the stats. */
#pragma once

#include "backends/api/hosts.h"
#include "backends/api/result.h"

struct egress {
    const struct policy *policy;
    pid_t broker;
    int control; /* the socket to the broker */
    struct stats *stats;

    /* What the plan needs in order to use the network. */
    struct strings endpoints;   /* see rules_endpoints */
    struct strings assignments; /* NAME=VALUE for the placeholders and for TRUST_FILE */
    const char *certificates;   /* the text of TRUST_FILE, or NULL */
};

static inline bool egress_is_needed(const struct policy *policy)
{
    return policy->network == NETWORK_ALLOWLIST || policy->published.count > 0;
}

/* Listens on the published ports, starts the broker and fetches the secrets. egress_close must
 * follow even if this fails. */
bool egress_open(struct egress *egress, struct arena *arena, const struct policy *policy,
                 struct error *error);
/* Opens the sockets in the sandbox's network and sends them to the broker. It is called in the
 * command's process, which must have capabilities over its new network `namespace`. */
bool egress_set_up(const struct egress *egress, int namespace, struct error *error);
/* Adds the denials and the traffic so far to the result. */
void egress_read_stats(const struct egress *egress, struct arena *arena, struct result *result);
/* Empties the table of denials if it is full, so that later ones are still recorded. */
void egress_make_room(const struct egress *egress);
/* Ends the broker and the relay, and adds the denials and the traffic to the result. */
void egress_close(struct egress *egress, struct arena *arena, struct result *result);
