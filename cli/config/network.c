/* Parses hosts, ports and secrets, and stores them in the policy. */
#include "cli/config/network.h"

#include "backends/api/hosts.h"
#include "backends/base/units.h"

#include <ctype.h>

enum { MOST_PUBLISHED = 64, MOST_SECRETS = 64 };

static bool is_variable(const char *name)
{
    return *name && !isdigit((unsigned char)*name) && !name[strspn(name, NAME_LETTERS)];
}

static bool parse_host(struct arena *arena, const char **text, struct error *error)
{
    struct host_rule rule;
    return rule_parse(arena, *text, &rule, error) && (*text = rule_text(arena, &rule));
}

static bool parse_added_host(struct arena *arena, struct value *value, struct error *error)
{
    union address address;
    size_t length = strcspn(value->text, ":=");
    const char *rest = value->text + length + (value->text[length] != '\0');
    bool bracketed = *rest == '[' && text_ends_with(rest, "]");
    value->first = host_normalize(arena, value->text, length);
    if (!value->first || text_equal(value->first, LOCALHOST) ||
        address_parse(value->first, 0, &address) ||
        !address_parse(bracketed ? text_copy(arena, rest + 1, strlen(rest) - 2) : rest, 0,
                       &address))
        return fail(error, "'%.200s' is not NAME:ADDRESS, such as db.internal:10.0.0.5",
                    value->text);
    value->second = text_format(arena, "%s", address_text(&address).text);
    value->text = text_format(arena, "%s:%s", value->first, value->second);
    return true;
}

static bool parse_ports(struct arena *arena, struct value *value, struct error *error)
{
    const char *colon = strchrnul(value->text, ':');
    if (!units_parse_count(text_copy(arena, value->text, (size_t)(colon - value->text)),
                           &value->group) ||
        !units_parse_count(*colon ? colon + 1 : value->text, &value->number) ||
        value->number - 1 >= UINT16_MAX || value->group - 1 >= UINT16_MAX)
        return fail(error, "'%.200s' is not [HOSTPORT:]PORT, with ports from 1 to 65535",
                    value->text);
    return true;
}

/* No error quotes the text, because it may be the secret's value, given by mistake. */
static bool parse_secret(struct arena *arena, enum value_type type, struct value *value,
                         struct error *error)
{
    size_t length = strcspn(value->text, "@=");
    value->first = text_copy(arena, value->text, length);
    value->second = value->text + length + 1;
    if (!is_variable(value->first) || value->text[length] != (type == TYPE_SECRET ? '@' : '='))
        return fail(
            error,
            "a secret is NAME@HOST[:PORT], where NAME is a variable's name and not its value");
    if (type == TYPE_SECRET)
        return parse_host(arena, &value->second, error) &&
               (value->text = text_format(arena, "%s@%s", value->first, value->second));
    const char *source = strchr(value->second, ':');
    return (source && source[1] &&
            (text_after(value->second, "file:") || text_after(value->second, "command:") ||
             (text_after(value->second, "env:") && is_variable(source + 1)))) ||
           fail(error, "it is not env:VARIABLE, file:PATH or command:TEXT");
}

bool network_parse(struct arena *arena, enum value_type type, struct value *value,
                   struct error *error)
{
    return type == TYPE_HOST         ? parse_host(arena, &value->text, error)
           : type == TYPE_ADDED_HOST ? parse_added_host(arena, value, error)
           : type == TYPE_PORTS      ? parse_ports(arena, value, error)
                                     : parse_secret(arena, type, value, error);
}

bool network_has_source(const struct settings *settings, const char *secret)
{
    for_each (source, &settings->of[KEY_SECRET_SOURCE])
        if (text_equal(source->first, secret))
            return true;
    return false;
}

bool network_update_mode(struct settings *settings, enum key_id id, const char *origin,
                         struct error *error)
{
    if (id == KEY_ALLOWLIST || id == KEY_SECRET)
        return settings_add(settings, KEY_NETWORK, "allowlist", origin, error);
    enum network_mode mode =
        id == KEY_NETWORK ? (enum network_mode)settings->of[id].items[0].number : NETWORK_ALLOWLIST;
    if (mode == NETWORK_HOST && settings->of[KEY_SECRET].count > 0) {
        error_set(error, "with the host's network, the secret %s could not be put in",
                  settings->of[KEY_SECRET].items[0].first);
        return fail_advising(error,
                             "keep the allowlist, or pass --net none first to drop the secrets");
    }
    if (mode == NETWORK_ALLOWLIST)
        return true;
    /* A dropped secret keeps its source, so that the source stays hidden from the sandbox. */
    for_each (secret, &settings->of[KEY_SECRET])
        if (!network_has_source(settings, secret->first) &&
            !settings_add(settings, KEY_SECRET_SOURCE,
                          text_format(settings->arena, "%s=env:%s", secret->first, secret->first),
                          secret->origin, error))
            return false;
    settings->of[KEY_ALLOWLIST].count = settings->of[KEY_SECRET].count = 0;
    return true;
}

static struct secret *secret_named(struct arena *arena, struct policy *policy, const char *name)
{
    for_each (secret, &policy->secrets)
        if (text_equal(secret->name, name))
            return secret;
    vector_push(arena, &policy->secrets,
                {.name = name, .from = text_format(arena, "env:%s", name)});
    return &policy->secrets.items[policy->secrets.count - 1];
}

static bool resolve_secrets(const struct settings *settings, struct policy *policy,
                            struct error *error)
{
    struct arena *arena = settings->arena;
    struct host_rule rule;
    for_each (value, &settings->of[KEY_SECRET]) {
        struct secret *secret = secret_named(arena, policy, value->first);
        if (!rule_parse(arena, value->second, &rule, error))
            return false;
        vector_push(arena, &secret->hosts, rule);
        vector_push(arena, &policy->allowed, rule);
    }
    /* A secret with a source and no hosts is unused until --secret gives it a host. */
    for_each (value, &settings->of[KEY_SECRET_SOURCE]) {
        vector_push(arena, &policy->secret_sources, value->second);
        for_each (secret, &policy->secrets)
            secret->from = text_equal(secret->name, value->first) ? value->second : secret->from;
    }
    for_each (secret, &policy->secrets)
        vector_push(arena, &policy->secret_sources, secret->from);
    return true;
}

bool network_resolve(const struct settings *settings, struct policy *policy, struct error *error)
{
    struct arena *arena = settings->arena;
    struct host_rule rule;
    for_each (value, &settings->of[KEY_ALLOWLIST]) {
        if (!rule_parse(arena, value->text, &rule, error))
            return false;
        vector_push(arena, &policy->allowed, rule);
    }
    for_each (value, &settings->of[KEY_ADD_HOST])
        vector_push(arena, &policy->added_hosts, {value->first, value->second});
    if (!resolve_secrets(settings, policy, error))
        return false;
    for_each (value, &settings->of[KEY_PUBLISH]) {
        vector_push(arena, &policy->published, {(uint16_t)value->group, (uint16_t)value->number});
        if (policy->network == NETWORK_HOST)
            return fail(error, "%s: with the host's network, every port is the host's already",
                        value->origin);
        if (rules_match(&policy->allowed, LOCALHOST, (uint16_t)value->number))
            return fail(error, "%s: inside, port %u leads to the host's, so it cannot be published",
                        value->origin, (unsigned)value->number);
    }
    if (policy->allowed.count > MOST_RULES || policy->added_hosts.count > MOST_RULES ||
        policy->published.count > MOST_PUBLISHED || policy->secrets.count > MOST_SECRETS)
        return fail(error,
                    "a run has at most %d allowed hosts, as many added ones, %d published ports "
                    "and %d secrets",
                    MOST_RULES, MOST_PUBLISHED, MOST_SECRETS);
    return true;
}
