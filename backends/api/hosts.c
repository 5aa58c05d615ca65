/* Parses and matches host rules, and gives allowed names their addresses in the sandbox. */
#include "backends/api/hosts.h"

#include "backends/base/units.h"

#include <ctype.h>

#define LABEL_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-_"
/* Names get consecutive addresses in 127.77.0.0/16. */
#define FIRST_ADDRESS 0x7f4d0001U

enum { LONGEST_LABEL = 63, MOST_ADDRESSES = 65000 };

const char *host_normalize(struct arena *arena, const char *text, size_t length)
{
    union address address;
    bool bracketed = length > 2 && *text == '[' && text[length - 1] == ']';
    if (length == 0 || length > LONGEST_HOST + 1 || memchr(text, '\0', length))
        return NULL;
    char *host = bracketed ? text_copy(arena, text + 1, length - 2)
                           : text_copy(arena, text, length - (text[length - 1] == '.'));
    if (address_parse(host, 0, &address)) {
        host = text_format(arena, "%s", address_text(&address).text);
        return text_in_list(host, "127.0.0.1 ::1", ' ') ? LOCALHOST : host;
    }
    for (char *at = host; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    for (const char *label = host; !bracketed && strlen(host) <= LONGEST_HOST; label++) {
        size_t size = strspn(label, LABEL_LETTERS);
        /* A last label of digits would be read as part of an address. */
        if (size == 0 || size > LONGEST_LABEL || (label[size] && label[size] != '.') ||
            !label[strspn(label, "0123456789")])
            return NULL;
        if (!*(label += size))
            return host;
    }
    return NULL;
}

/* Returns the offset of the colon before the port, or `length` if there is no port. An IPv6 address
 * without brackets has none. */
static size_t before_port(const char *text, size_t length)
{
    const char *colon = memrchr(text, ':', length);
    bool port = colon && (*text == '[' ? colon[-1] == ']' : memchr(text, ':', length) == colon);
    return port ? (size_t)(colon - text) : length;
}

const char *host_of_authority(struct arena *arena, const char *text, size_t length)
{
    size_t host = before_port(text, length);
    for (size_t at = host + 1; at < length; at++)
        if (!isdigit((unsigned char)text[at]))
            return NULL;
    return host_normalize(arena, text, host);
}

static uint16_t port_of_scheme(const char *text)
{
    static const struct {
        const char *scheme;
        uint16_t port;
    } known[] = {{"http:", 80},      {"ws:", 80},      {"https:", 443},
                 {"wss:", 443},      {"ssh:", 22},     {"git:", 9418},
                 {"postgres", 5432}, {"mysql:", 3306}, {"redis:", 6379}};
    for_each_in (each, known)
        if (strncasecmp(text, each->scheme, strlen(each->scheme)) == 0)
            return each->port;
    return 0;
}

bool rule_parse(struct arena *arena, const char *text, struct host_rule *rule, struct error *error)
{
    const char *scheme_end = strstr(text, "://");
    const char *start = scheme_end ? scheme_end + 3 : text;
    const char *end = start + strcspn(start, "/?#");
    /* Skips a URL's user and password, so that no error message repeats them. */
    const char *user_end = memrchr(start, '@', (size_t)(end - start));
    start = user_end ? user_end + 1 : start;
    size_t length = (size_t)(end - start);
    size_t host = before_port(start, length);
    uint64_t port = scheme_end ? port_of_scheme(text) : 0;
    const char *shown = text_format(arena, "%.*s", (int)(length > 200 ? 200 : length), start);
    union address address;
    *rule = (struct host_rule){.wildcard = host > 2 && text_after(start, "*.")};
    if (*start == '*' && host == 1) {
        error_set(error, "'*' would allow every host");
        return fail_advising(error, "if you mean that, pass --net host");
    }
    if (host < length &&
        (!units_parse_count(text_copy(arena, start + host + 1, length - host - 1), &port) ||
         port == 0 || port > UINT16_MAX))
        return fail(error, "'%s' has no port from 1 to 65535 after its colon", shown);
    rule->port = (uint16_t)port;
    rule->name = rule->wildcard ? host_normalize(arena, start + 2, host - 2)
                                : host_normalize(arena, start, host);
    bool literal = rule->name && address_parse(rule->name, 0, &address);
    if (!rule->name || (literal && (rule->wildcard || text_in_list(rule->name, "0.0.0.0 ::", ' '))))
        return fail(error, "'%s' is not a name in ASCII, *.DOMAIN, an address or a URL", shown);
    if (!scheme_end && *end == '/' && isdigit((unsigned char)end[1]) &&
        (literal || text_equal(rule->name, LOCALHOST)))
        return fail(error, "'%.200s' is a range; name each address", start);
    return true;
}

const char *rule_text(struct arena *arena, const struct host_rule *rule)
{
    return text_format(arena, "%s%s", rule->wildcard ? "*." : "",
                       rule->port ? address_endpoint(arena, rule->name, rule->port) : rule->name);
}

/* A rule without a port is for HTTP and HTTPS. */
static bool covers_port(const struct host_rule *rule, uint16_t port)
{
    return rule->port ? port == rule->port : port == HTTP_PORT || port == HTTPS_PORT;
}

bool rule_matches(const struct host_rule *rule, const char *host, uint16_t port)
{
    if (port && !covers_port(rule, port))
        return false;
    if (!rule->wildcard)
        return text_equal(host, rule->name);
    size_t length = strlen(host);
    size_t domain = strlen(rule->name);
    return length > domain + 1 && host[length - domain - 1] == '.' &&
           text_ends_with(host, rule->name);
}

bool rules_match(const struct host_rules *rules, const char *host, uint16_t port)
{
    for_each (rule, rules)
        if (rule_matches(rule, host, port))
            return true;
    return false;
}

const char *rule_hint(struct arena *arena, const char *host, uint16_t port)
{
    struct host_rule rule = {.name = host,
                             .port = port == HTTP_PORT || port == HTTPS_PORT ? 0 : port};
    return text_format(arena, "--allow-host %s", text_shell_word(arena, rule_text(arena, &rule)));
}

static void add_once(struct arena *arena, struct strings *list, const char *text)
{
    if (!strings_contain(list, text))
        vector_push(arena, list, text);
}

static bool is_name(const char *host)
{
    return !text_equal(host, LOCALHOST) && !address_parse(host, 0, &(union address){0});
}

struct strings rules_names(struct arena *arena, const struct policy *policy)
{
    struct strings names = {0};
    for_each (rule, &policy->allowed)
        if (!rule->wildcard && is_name(rule->name))
            add_once(arena, &names, rule->name);
    for_each (added, &policy->added_hosts)
        add_once(arena, &names, added->name);
    return names;
}

union address rules_address(size_t index, uint16_t port)
{
    return (union address){.v4 = {AF_INET, htons(port), {htonl(FIRST_ADDRESS + (uint32_t)index)}}};
}

long rules_index(const union address *address)
{
    uint32_t index = ntohl(address->v4.sin_addr.s_addr) - FIRST_ADDRESS;
    return address->any.sa_family == AF_INET && index < MOST_ADDRESSES ? (long)index : -1;
}

/* Names that match a wildcard get their addresses only when they are looked up, so a wildcard's
 * port needs a listener on every address. */
static void add_endpoint(struct arena *arena, const struct policy *policy, const char *address,
                         uint16_t port, struct strings *endpoints)
{
    for_each (rule, &policy->allowed)
        if (rule->wildcard && !strchr(address, ':') && covers_port(rule, port))
            address = "0.0.0.0";
    add_once(arena, endpoints, address_endpoint(arena, address, port));
}

struct strings rules_endpoints(struct arena *arena, const struct policy *policy)
{
    struct strings names = rules_names(arena, policy);
    struct strings endpoints = {0};
    if (policy->network != NETWORK_ALLOWLIST)
        return endpoints;
    add_endpoint(arena, policy, RESOLVER_ADDRESS, RESOLVER_PORT, &endpoints);
    for_each (rule, &policy->allowed) {
        bool local = !rule->wildcard && text_equal(rule->name, LOCALHOST);
        const char *address = local || rule->wildcard ? "127.0.0.1" : rule->name;
        for (size_t i = 0; i < names.count && !rule->wildcard; i++) {
            union address given = rules_address(i, 0);
            if (text_equal(names.items[i], rule->name))
                address = text_format(arena, "%s", address_text(&given).text);
        }
        const uint16_t ports[] = {rule->port ? rule->port : HTTP_PORT,
                                  rule->port ? rule->port : HTTPS_PORT};
        for_each_in (port, ports) {
            add_endpoint(arena, policy, address, *port, &endpoints);
            if (local)
                add_endpoint(arena, policy, "::1", *port, &endpoints);
        }
    }
    return endpoints;
}
