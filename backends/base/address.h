/* IP addresses with their ports. An IPv4-mapped IPv6 address is always converted to the IPv4
 * address. */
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

/* Accepts only what inet_pton(3) does, so no brackets and no short forms such as 127.1. */
bool address_parse(const char *text, uint16_t port, union address *address);
/* Parses ADDRESS:PORT or [ADDRESS]:PORT. */
bool address_parse_endpoint(const char *text, union address *address);
void address_unmap(union address *address);
struct address_text address_text(const union address *address);
/* Formats HOST:PORT, with brackets around an IPv6 address. */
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
/* Returns the kind of a reserved address, such as "a private address", or NULL for a public one. */
const char *address_reserved_kind(const union address *address);

/* Returns a non-blocking socket, or -1 with errno set. The address need not be one of the
 * machine's. */
int address_listen(const union address *address, int type);
/* Returns a non-blocking socket after waiting up to `wait_ms` for the connection, or -1 with errno
 * set. With 0 it only starts to connect. */
int address_connect(const union address *address, int wait_ms);
