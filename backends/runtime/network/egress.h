/* The way out of a sandbox whose network is empty, and the way in to its published ports.
 *
 *     bx --- broker            in the host's network: resolves, checks, connects; parses nothing of
 *             |                the sandbox's but a host and a port
 *             '- relay         in the sandbox's network, without files or privileges: answers DNS,
 *                              reads TLS and HTTP, puts in secrets, and carries the bytes
 *
 * The command's process opens the sockets inside and sends them to the broker, which starts the
 * relay when the first of them is used. bx itself only reads the ledger, once both are gone. */
#pragma once

#include "backends/api/backend.h"

#define TRUST_FILE "/etc/bx-certificates.pem"

struct egress {
    const struct policy *policy;
    pid_t broker;
    int control; /* to the broker */
    struct stats *stats;

    /* For the view. */
    struct strings endpoints;   /* see rules_endpoints */
    struct strings assignments; /* variables: placeholders, and where TRUST_FILE is */
    const char *certificates;   /* the text of TRUST_FILE, or NULL */
};

static inline bool egress_is_needed(const struct policy *policy)
{
    return policy->network == NETWORK_ALLOWLIST || policy->published.count > 0;
}

/* Takes the published ports and fetches the secrets. egress_close must follow even if this fails.
 */
bool egress_open(struct egress *egress, const struct job *job, struct error *error);
/* In the command's process, with capabilities over its new network `namespace`. */
bool egress_set_up(const struct egress *egress, int namespace, struct error *error);
/* Adds the denials and the traffic to the result. */
void egress_close(struct egress *egress, struct arena *arena, struct result *result);
