/* Which hosts a policy allows, and the addresses that stand for them in the sandbox. Nothing here
 * does I/O. Hosts are compared in normal form: a name in lower case without a final dot, or an
 * address as inet_ntop(3) writes it. */
#pragma once

#include "backends/api/policy.h"
#include "backends/base/address.h"

#define LOCALHOST "localhost"
/* The address of the relay's DNS server in the sandbox's network. */
#define RESOLVER_ADDRESS "127.53.0.1"
/* The certificates that a sandbox with secrets trusts, the run's own authority among them. */
#define TRUST_FILE "/etc/bx-certificates.pem"

enum { LONGEST_HOST = 253, MOST_RULES = 500, RESOLVER_PORT = 53, HTTP_PORT = 80, HTTPS_PORT = 443 };

/* Returns the normal form of a host, or NULL if the text is not a host. 127.0.0.1 and ::1 become
 * LOCALHOST. */
const char *host_normalize(struct arena *arena, const char *text, size_t length);
/* The same for the host in HOST[:PORT], as an HTTP request has it. */
const char *host_of_authority(struct arena *arena, const char *text, size_t length);

/* Parses HOST[:PORT], *.DOMAIN[:PORT] or a URL. */
bool rule_parse(struct arena *arena, const char *text, struct host_rule *rule, struct error *error);
const char *rule_text(struct arena *arena, const struct host_rule *rule);
/* A `port` of 0 matches whatever port the rule has. */
bool rule_matches(const struct host_rule *rule, const char *host, uint16_t port);
bool rules_match(const struct host_rules *rules, const char *host, uint16_t port);
/* Returns the --allow-host option that would allow this host and port. */
const char *rule_hint(struct arena *arena, const char *host, uint16_t port);

/* Returns the names that have an address from the start: those in the rules and in --add-host. */
struct strings rules_names(struct arena *arena, const struct policy *policy);
/* Returns the address of the name at `index` in that list. Names that match a wildcard continue the
 * list. */
union address rules_address(size_t index, uint16_t port);
/* The reverse of rules_address. Returns -1 for an address outside the range for names. */
long rules_index(const union address *address);
/* Returns each ADDRESS:PORT that needs a listener in the sandbox's network. */
struct strings rules_endpoints(struct arena *arena, const struct policy *policy);
