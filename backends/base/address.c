/* Parses and classifies IP addresses, and opens sockets on them. */
#include "backends/base/address.h"

#include "backends/base/fd.h"
#include "backends/base/units.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>

#define LOOPBACK "a loopback address"
#define PRIVATE "a private address"
#define LINK_LOCAL "a link-local or metadata address"
#define RESERVED "a reserved address"

struct range {
    unsigned char prefix[16];
    unsigned bits;
    const char *kind;
};

/* The ranges in IANA's registries of special-purpose addresses, and two addresses that clouds use
 * for their metadata services. */
static const struct range ranges_v4[] = {
    {{127}, 8, LOOPBACK},
    {{0}, 8, LOOPBACK},
    {{169, 254}, 16, LINK_LOCAL},
    {{168, 63, 129, 16}, 32, LINK_LOCAL},
    {{100, 100, 100, 200}, 32, LINK_LOCAL},
    {{10}, 8, PRIVATE},
    {{172, 16}, 12, PRIVATE},
    {{192, 168}, 16, PRIVATE},
    {{100, 64}, 10, PRIVATE},
    {{198, 18}, 15, PRIVATE},
    {{192, 0, 0}, 24, RESERVED},
    {{224}, 3, RESERVED},
};

/* NAT64 and 6to4 addresses embed an IPv4 address right after the prefix. */
static const struct range ranges_embedding_v4[] = {{{0, 0x64, 0xff, 0x9b}, 96, NULL},
                                                   {{0x20, 0x02}, 16, NULL}};

/* The first matching range decides. Only 2000::/3 is public, except for Teredo's 2001::/32. */
static const struct range ranges_v6[] = {
    {{0}, 127, LOOPBACK}, {{0xfe, 0x80}, 10, LINK_LOCAL},
    {{0xfc}, 7, PRIVATE}, {{0x20, 0x01}, 32, RESERVED},
    {{0x20}, 3, NULL},    {{0}, 0, RESERVED},
};

void address_unmap(union address *address)
{
    if (address->any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
        return;
    struct sockaddr_in plain = {.sin_family = AF_INET, .sin_port = address->v6.sin6_port};
    memcpy(&plain.sin_addr, &address->v6.sin6_addr.s6_addr[12], sizeof plain.sin_addr);
    address->v4 = plain;
}

bool address_parse(const char *text, uint16_t port, union address *address)
{
    bool ipv6 = strchr(text, ':');
    *address =
        (union address){.v6 = {.sin6_family = ipv6 ? AF_INET6 : AF_INET, .sin6_port = htons(port)}};
    if (inet_pton(address->any.sa_family, text,
                  ipv6 ? (void *)&address->v6.sin6_addr : &address->v4.sin_addr) != 1)
        return false;
    address_unmap(address);
    return true;
}

bool address_parse_endpoint(const char *text, union address *address)
{
    auto_arena arena = {0};
    const char *colon = strrchr(text, ':');
    size_t bracket = *text == '[';
    uint64_t port;
    return colon && (size_t)(colon - text) >= 2 * bracket && units_parse_count(colon + 1, &port) &&
           port <= UINT16_MAX &&
           address_parse(text_copy(&arena, text + bracket, (size_t)(colon - text) - 2 * bracket),
                         (uint16_t)port, address);
}

static const unsigned char *bytes_of(const union address *address)
{
    return address->any.sa_family == AF_INET ? (const unsigned char *)&address->v4.sin_addr
                                             : address->v6.sin6_addr.s6_addr;
}

struct address_text address_text(const union address *address)
{
    struct address_text literal = {""};
    inet_ntop(address->any.sa_family, bytes_of(address), literal.text, sizeof literal.text);
    return literal;
}

const char *address_endpoint(struct arena *arena, const char *host, uint16_t port)
{
    return text_format(arena, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port);
}

static bool is_within(const unsigned char *bytes, const struct range *range)
{
    unsigned whole = range->bits / 8;
    return memcmp(bytes, range->prefix, whole) == 0 &&
           (range->bits % 8 == 0 ||
            (bytes[whole] ^ range->prefix[whole]) >> (8 - range->bits % 8) == 0);
}

bool address_shares_prefix(const union address *a, const union address *b, uint64_t bits)
{
    struct range range = {.bits = (unsigned)bits};
    size_t size = a->any.sa_family == AF_INET ? 4 : sizeof range.prefix;
    memcpy(range.prefix, bytes_of(a), size);
    return a->any.sa_family == b->any.sa_family && bits <= 8 * size &&
           is_within(bytes_of(b), &range);
}

static const char *reserved_kind_v4(const unsigned char *bytes)
{
    for_each_in (range, ranges_v4)
        if (is_within(bytes, range))
            return range->kind;
    return NULL;
}

const char *address_reserved_kind(const union address *address)
{
    union address plain = *address;
    address_unmap(&plain);
    const unsigned char *bytes = bytes_of(&plain);
    if (plain.any.sa_family == AF_INET)
        return reserved_kind_v4(bytes);
    for_each_in (range, ranges_embedding_v4)
        if (is_within(bytes, range))
            return reserved_kind_v4(bytes + range->bits / 8);
    for_each_in (range, ranges_v6)
        if (is_within(bytes, range))
            return range->kind;
    return RESERVED;
}

bool address_is_loopback(const union address *address)
{
    return address->any.sa_family == AF_INET ? *bytes_of(address) == IN_LOOPBACKNET
                                             : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

int address_listen(const union address *address, int type)
{
    const int on = 1;
    auto_fd listener = socket(address->any.sa_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool stream = type == SOCK_STREAM;
    return listener >= 0 && setsockopt(listener, IPPROTO_IP, IP_FREEBIND, &on, sizeof on) == 0 &&
                   (!stream ||
                    (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                     setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0)) &&
                   bind(listener, &address->any, address_size(address)) == 0 &&
                   (!stream || listen(listener, SOMAXCONN) == 0)
               ? fd_take(&listener)
               : -1;
}

int address_connect(const union address *address, int wait_ms)
{
    const int on = 1;
    int outcome = 0;
    auto_fd client = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (client < 0 || setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0 ||
        (connect(client, &address->any, address_size(address)) < 0 && errno != EINPROGRESS))
        return -1;
    if (wait_ms > 0 && poll(&(struct pollfd){client, POLLOUT, 0}, 1, wait_ms) <= 0)
        outcome = ETIMEDOUT;
    else if (getsockopt(client, SOL_SOCKET, SO_ERROR, &outcome, &(socklen_t){sizeof outcome}) < 0)
        return -1;
    errno = outcome;
    return outcome ? -1 : fd_take(&client);
}
