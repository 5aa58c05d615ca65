/* Which hosts a policy allows, and the addresses that stand for them inside. Nothing here does I/O.
 * A host is in one spelling: a name in lower case without its last dot, or an address. */
#pragma once

#include "backends/api/policy.h"
#include "backends/base/address.h"

#define LOCALHOST "localhost"
/* In the sandbox's own network. */
#define RESOLVER_ADDRESS "127.53.0.1"

enum { LONGEST_HOST = 253, MOST_RULES = 500, RESOLVER_PORT = 53, HTTP_PORT = 80, HTTPS_PORT = 443 };

/* The one spelling, or NULL if it is no host. Every loopback address that is localhost's is
 * LOCALHOST. */
const char *host_spelling(struct arena *arena, const char *text, size_t length);
/* The host of HOST[:PORT], as in a request. */
const char *host_of_authority(struct arena *arena, const char *text, size_t length);

/* HOST[:PORT], *.DOMAIN[:PORT] or a URL. */
bool rule_parse(struct arena *arena, const char *text, struct host_rule *rule, struct error *error);
const char *rule_text(struct arena *arena, const struct host_rule *rule);
/* With port 0, on any port. */
bool rule_matches(const struct host_rule *rule, const char *host, uint16_t port);
bool rules_match(const struct host_rules *rules, const char *host, uint16_t port);
/* The flag that would allow it. */
const char *rule_hint(struct arena *arena, const char *host, uint16_t port);

/* The names that have an address from the start: those of the rules, and of --add-host. */
struct strings rules_names(struct arena *arena, const struct policy *policy);
/* The address of the name at this place in that list, or after it; and the reverse, or -1. */
union address rules_address(size_t place, uint16_t port);
long rules_place(const union address *address);
/* Each ADDRESS:PORT that must be listened on inside. */
struct strings rules_endpoints(struct arena *arena, const struct policy *policy);
