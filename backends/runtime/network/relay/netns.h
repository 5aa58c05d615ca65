/* Sets up the routes and sockets that an allowlist needs in the sandbox's network namespace. The
 * jail and a microVM's guest both use it. */
#pragma once

#include "backends/base/address.h"

#include <errno.h>

/* Makes every address local. A connection to any address then either reaches a listener or is
 * refused at once, and the refusal can be observed. */
bool netns_route_all(struct error *error);
/* Opens a raw socket that receives a packet for each TCP connection that the kernel refuses.
 * Returns -1 with errno set on failure. */
int netns_watch_refusals(int family);
/* Reads the destination of the next refused connection. Returns false if none is waiting. */
bool netns_next_refusal(int watch, union address *address);
int netns_open_resolver(void);

/* Whether this errno means that the host has no IPv6. */
static inline bool netns_lacks_family(int number)
{
    return number == EAFNOSUPPORT || number == EOPNOTSUPP || number == EACCES || number == ENODEV ||
           number == EADDRNOTAVAIL;
}
