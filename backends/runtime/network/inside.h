/* The sockets of an allowlist in a network of the sandbox's own: the jail's, and a microVM's too.
 */
#pragma once

#include "backends/base/address.h"

#include <errno.h>

/* Makes every address a local one. A connection to any of them then meets a listener or is refused
 * at once, and a refusal can be seen. */
bool inside_route_all(struct error *error);
/* A socket that gets a packet for each connection that the kernel refuses; -1 with errno set. */
int inside_watch_refusals(int family);
/* The address that the next was for. False if there is none waiting. */
bool inside_next_refusal(int watch, union address *address);
int inside_open_resolver(void);

/* A host may have no IPv6. */
static inline bool inside_lacks_family(int number)
{
    return number == EAFNOSUPPORT || number == EOPNOTSUPP || number == EACCES || number == ENODEV ||
           number == EADDRNOTAVAIL;
}
