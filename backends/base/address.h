/* IP addresses with their ports. An IPv4 address mapped into IPv6 is always taken as the IPv4 one.
 */
#pragma once

#include "backends/base/text.h"

#include <netinet/in.h>
#include <stdint.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

/* Takes only the usual spellings, without brackets. */
bool address_parse(const char *text, uint16_t port, union address *address);
/* ADDRESS:PORT, or [ADDRESS]:PORT. */
bool address_parse_endpoint(const char *text, union address *address);
void address_unmap(union address *address);
struct address_text address_text(const union address *address);
/* HOST:PORT, with brackets round an IPv6 address. */
const char *address_endpoint(struct arena *arena, const char *host, uint16_t port);

static inline uint16_t address_port(const union address *address)
{
    return ntohs(address->v4.sin_port);
}

static inline socklen_t address_size(const union address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

bool address_shares_prefix(const union address *a, const union address *b, uint64_t bits);
bool address_is_loopback(const union address *address);
/* Why a name must not lead there unasked, as "a private address"; NULL for a public one. */
const char *address_reserved_kind(const union address *address);

/* Sockets that do not block; -1 with errno set. The address need not be one of the machine's. */
int address_listen(const union address *address, int type);
/* Waits up to `wait_ms` to be connected; with 0 it only begins. */
int address_connect(const union address *address, int wait_ms);
