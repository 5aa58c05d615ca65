/* Every outbound connection is made here: to a host that the policy allows, at an address that has
 * been looked up once and checked. */
#include "backends/base/fd.h"
#include "backends/runtime/network/internal.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>

/* Every address but the last gets a short timeout, so that a host with broken IPv6 costs little. */
enum { LAST_TRY_MS = 30000, EARLIER_TRY_MS = 3000 };

struct addresses {
    VECTOR_OF(union address);
};

/* Returns the resolver's error message, or NULL on success. */
static const char *look_up(struct arena *arena, const char *host, uint16_t port,
                           struct addresses *found)
{
    struct addrinfo *list;
    int status = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list);
    if (status != 0)
        return gai_strerror(status);
    for (const struct addrinfo *each = list; each; each = each->ai_next) {
        union address address = {0};
        memcpy(&address, each->ai_addr,
               each->ai_addrlen < sizeof address ? each->ai_addrlen : sizeof address);
        address.v4.sin_port = htons(port);
        address_unmap(&address);
        vector_push(arena, found, address);
    }
    freeaddrinfo(list);
    return NULL;
}

static void add_literal(struct arena *arena, const char *text, uint16_t port,
                        struct addresses *found)
{
    union address address;
    if (address_parse(text, port, &address))
        vector_push(arena, found, address);
}

/* Returns the addresses that need no lookup: those of --add-host, of localhost, or the host itself
 * if it is an address. */
static struct addresses named_addresses(struct arena *arena, const struct policy *policy,
                                        const char *host, uint16_t port)
{
    struct addresses found = {0};
    for_each (added, &policy->added_hosts)
        if (text_equal(added->name, host))
            add_literal(arena, added->address, port, &found);
    add_literal(arena, text_equal(host, LOCALHOST) ? "127.0.0.1" : host, port, &found);
    if (text_equal(host, LOCALHOST))
        add_literal(arena, "::1", port, &found);
    return found;
}

/* Drops the reserved addresses that no rule allows by number. Returns false if that leaves none. */
static bool drop_reserved(struct arena *arena, const struct policy *policy, const char *host,
                          struct addresses *addresses, struct dial_reply *reply)
{
    size_t kept = 0;
    for_each (address, addresses) {
        struct address_text literal = address_text(address);
        const char *kind = address_reserved_kind(address);
        if (!kind ||
            rules_match(&policy->allowed, host_normalize(arena, literal.text, strlen(literal.text)),
                        address_port(address))) {
            addresses->items[kept++] = *address;
        } else if (!*reply->hint) {
            snprintf(reply->reason, sizeof reply->reason, "it resolves to %s, %s", literal.text,
                     kind);
            snprintf(reply->hint, sizeof reply->hint, "--add-host %s:%s", host, literal.text);
        }
    }
    reply->refused = addresses->count > 0 && kept == 0;
    addresses->count = kept;
    return !reply->refused;
}

static int connect_to_any(const struct addresses *addresses, bool *loopback)
{
    for_each (address, addresses) {
        int connection = address_connect(address, address + 1 < addresses->items + addresses->count
                                                      ? EARLIER_TRY_MS
                                                      : LAST_TRY_MS);
        *loopback = address_is_loopback(address);
        if (connection >= 0)
            return connection;
    }
    return -1;
}

static int through_proxy(struct arena *arena, const struct proxy *proxy, const char *endpoint,
                         struct error *error)
{
    struct addresses addresses = {0};
    const char *lookup_error = look_up(arena, proxy->host, proxy->port, &addresses);
    auto_fd connection = connect_to_any(&addresses, &(bool){false});
    if (connection < 0)
        error_set(error, "cannot reach the proxy %s: %s", proxy->host,
                  lookup_error ? lookup_error : strerror(errno));
    return connection >= 0 && proxy_open_tunnel(connection, proxy, endpoint, error)
               ? fd_take(&connection)
               : -1;
}

int dial(const struct policy *policy, const char *host, uint16_t port, struct dial_reply *reply)
{
    auto_arena arena = {0};
    struct error error;
    struct proxy proxy;
    /* The relay has checked this already, but it parses the sandbox's bytes and so is not
     * trusted. */
    const char *normal = host_normalize(&arena, host, strlen(host));
    if (!normal || port == 0 || !rules_match(&policy->allowed, normal, port))
        return -1;
    struct addresses addresses = named_addresses(&arena, policy, normal, port);
    bool named = addresses.count > 0;
    const char *lookup_error = named ? NULL : look_up(&arena, normal, port, &addresses);
    if (!named && !drop_reserved(&arena, policy, normal, &addresses, reply))
        return -1;
    int connection = -1;
    bool usable = proxy_for(&arena, normal, port, &proxy, &error);
    /* A proxy is given the name, since it may resolve names that this machine cannot. A loopback
     * address never goes through it, since that would reach the proxy's own machine. */
    if (usable && proxy.host && !(named && address_is_loopback(addresses.items)))
        connection = through_proxy(
            &arena, &proxy,
            address_endpoint(&arena, named ? address_text(addresses.items).text : normal, port),
            &error);
    else if (usable && (connection = connect_to_any(&addresses, &reply->loopback)) < 0)
        error_set(&error, "%s", lookup_error ? lookup_error : strerror(errno));
    if (connection < 0) {
        snprintf(reply->reason, sizeof reply->reason, "%.300s", error.message);
        *reply->hint = '\0';
    }
    return connection;
}
