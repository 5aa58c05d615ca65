/* The names that have addresses inside, and the ledger. */
#include "backends/runtime/network/relay/relay.h"

#include <stdio.h>

#define NOT_ALLOWED "it is not on the allowlist"

enum { MOST_NAMES = 8192 };

void book_deny(struct relay *relay, const char *what, const char *reason, const char *hint)
{
    pthread_mutex_lock(&relay->lock);
    for_each_in (denial, relay->broker->stats->denials) {
        if (!*denial->what) {
            snprintf(denial->reason, sizeof denial->reason, "%s", reason);
            snprintf(denial->hint, sizeof denial->hint, "%s", hint ? hint : "");
            snprintf(denial->what, sizeof denial->what, "%s", what);
        }
        if (text_equal(denial->what, what) &&
            strncmp(denial->reason, reason, sizeof denial->reason - 1) == 0) {
            denial->count++;
            break;
        }
    }
    pthread_mutex_unlock(&relay->lock);
}

/* The last account is for all that have none of their own. */
struct stats_host *book_account(struct relay *relay, const char *endpoint)
{
    struct stats_host *account = relay->broker->stats->hosts;
    const struct stats_host *last = account + STATS_HOSTS - 1;
    pthread_mutex_lock(&relay->lock);
    while (account < last && *account->name && !text_equal(account->name, endpoint))
        account++;
    snprintf(account->name, sizeof account->name, "%s", account < last ? endpoint : "others");
    pthread_mutex_unlock(&relay->lock);
    account->connections++;
    return account;
}

void book_failure(struct relay *relay, struct stats_host *account, const char *reason)
{
    pthread_mutex_lock(&relay->lock);
    snprintf(account->failure, sizeof account->failure, "%s", reason);
    pthread_mutex_unlock(&relay->lock);
}

const char *book_host_at(struct relay *relay, struct arena *arena, const union address *address)
{
    long place = rules_place(address);
    struct address_text spelled = address_text(address);
    pthread_mutex_lock(&relay->lock);
    const char *host = place < 0 ? host_spelling(arena, spelled.text, strlen(spelled.text))
                       : (size_t)place < relay->names.count ? relay->names.items[place]
                                                            : NULL;
    pthread_mutex_unlock(&relay->lock);
    return host;
}

void book_refusal(struct relay *relay, const union address *address)
{
    auto_arena arena = {0};
    const char *host = book_host_at(relay, &arena, address);
    uint16_t port = address_port(address);
    /* A client tries both of localhost's addresses, and a server of the sandbox's own may have one.
     */
    bool own = address_is_loopback(address) && address->any.sa_family == AF_INET6;
    for_each (ports, &relay->broker->policy->published)
        own |= host && text_equal(host, LOCALHOST) && ports->inside == port;
    if (host && !own)
        book_deny(relay, address_endpoint(&arena, host, port), NOT_ALLOWED,
                  rule_hint(&arena, host, port));
}

/* Its place, which it is given now if a pattern allows it; or -1. */
static long place_of(struct relay *relay, const char *host)
{
    long place = -1;
    pthread_mutex_lock(&relay->lock);
    for (size_t i = 0; i < relay->names.count && place < 0; i++)
        place = text_equal(relay->names.items[i], host) ? (long)i : -1;
    if (place < 0 && relay->names.count < MOST_NAMES &&
        rules_match(&relay->broker->policy->allowed, host, 0)) {
        place = (long)relay->names.count;
        vector_push(&relay->arena, &relay->names, text_format(&relay->arena, "%s", host));
    }
    pthread_mutex_unlock(&relay->lock);
    return place;
}

/* No query is ever passed on. An allowed name is looked up only when it is connected to. */
size_t book_answer(struct relay *relay, const unsigned char *query, size_t length,
                   unsigned char *answer)
{
    auto_arena arena = {0};
    struct question question;
    union address address;
    if (!dns_read_query(&arena, query, length, &question))
        return 0;
    const char *host = question.host;
    bool local = host && text_equal(host, LOCALHOST);
    long place = host && !local ? place_of(relay, host) : -1;
    if (local)
        address_parse("127.0.0.1", 0, &address);
    else if (place >= 0)
        address = rules_address((size_t)place, 0);
    /* A lookup asks for both kinds of address, and is counted once. */
    else if (host && question.type != DNS_AAAA && question.type != DNS_PTR &&
             rules_match(&relay->broker->policy->allowed, host, 0))
        book_deny(relay, host, "more than 8192 names have been looked up", NULL);
    else if (host && question.type != DNS_AAAA && question.type != DNS_PTR)
        book_deny(relay, host, NOT_ALLOWED, rule_hint(&arena, host, 0));
    return dns_write_answer(query, &question, local || place >= 0 ? &address : NULL, answer);
}
