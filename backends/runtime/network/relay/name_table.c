/* The table of names that have an address in the sandbox, and the DNS answers from it. */
#include "backends/runtime/network/relay/internal.h"

#define NOT_ALLOWED "it is not on the allowlist"

enum { MOST_NAMES = 8192 };

const char *name_table_host(struct relay *relay, struct arena *arena, const union address *address)
{
    long index = rules_index(address);
    struct address_text literal = address_text(address);
    pthread_mutex_lock(&relay->lock);
    const char *host = index < 0 ? host_normalize(arena, literal.text, strlen(literal.text))
                       : (size_t)index < relay->names.count ? relay->names.items[index]
                                                            : NULL;
    pthread_mutex_unlock(&relay->lock);
    return host;
}

void name_table_deny(struct relay *relay, const union address *address)
{
    auto_arena arena = {0};
    const char *host = name_table_host(relay, &arena, address);
    uint16_t port = address_port(address);
    /* Two refusals are not denials. A client tries both of localhost's addresses, so one at ::1 is
     * routine. And the relay's own connection to a published port is refused until the sandbox's
     * server listens there. */
    bool own = address_is_loopback(address) && address->any.sa_family == AF_INET6;
    for_each (ports, &relay->config->policy->published)
        own |= host && text_equal(host, LOCALHOST) && ports->inside == port;
    if (host && !own)
        stats_add_denial(relay, address_endpoint(&arena, host, port), NOT_ALLOWED,
                         rule_hint(&arena, host, port));
}

/* Returns the index of `host` in the table, or -1. A new name is added if a wildcard rule allows
 * it. */
static long index_of(struct relay *relay, const char *host)
{
    long index = -1;
    pthread_mutex_lock(&relay->lock);
    for (size_t i = 0; i < relay->names.count && index < 0; i++)
        index = text_equal(relay->names.items[i], host) ? (long)i : -1;
    if (index < 0 && relay->names.count < MOST_NAMES &&
        rules_match(&relay->config->policy->allowed, host, 0)) {
        index = (long)relay->names.count;
        vector_push(&relay->arena, &relay->names, text_format(&relay->arena, "%s", host));
    }
    pthread_mutex_unlock(&relay->lock);
    return index;
}

/* No query is ever forwarded. The broker looks up an allowed name only when the sandbox connects to
 * it. */
size_t name_table_answer(struct relay *relay, const unsigned char *query, size_t length,
                         unsigned char *answer)
{
    auto_arena arena = {0};
    struct question question;
    union address address;
    if (!dns_read_query(&arena, query, length, &question))
        return 0;
    const char *host = question.host;
    bool local = host && text_equal(host, LOCALHOST);
    long index = host && !local ? index_of(relay, host) : -1;
    if (local)
        address_parse("127.0.0.1", 0, &address);
    else if (index >= 0)
        address = rules_address((size_t)index, 0);
    /* One lookup sends an A and an AAAA query, and only the first is counted as a denial. */
    else if (host && question.type != DNS_AAAA && question.type != DNS_PTR &&
             rules_match(&relay->config->policy->allowed, host, 0))
        stats_add_denial(relay, host, "more than 8192 names have been looked up", NULL);
    else if (host && question.type != DNS_AAAA && question.type != DNS_PTR)
        stats_add_denial(relay, host, NOT_ALLOWED, rule_hint(&arena, host, 0));
    return dns_write_answer(query, &question, local || index >= 0 ? &address : NULL, answer);
}
