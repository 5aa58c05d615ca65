/* Finds where one policy gives more than another, key by key. A value that cannot be shown to give
 * no more counts as wider. */
#include "cli/gate/policy_diff.h"

#include "backends/api/classify.h"
#include "backends/api/hosts.h"
#include "backends/base/path.h"
#include "cli/gate/tools.h"

#include <fnmatch.h>

/* What the bound hides or makes read-only below one of its grants is not part of that grant. */
static bool gives(const struct resolved_policy *bound, const struct host_access *given,
                  const struct host_access *wanted)
{
    if (!path_below(wanted->path, given->path) ||
        (given->access != wanted->access &&
         (given->access != ACCESS_WRITE || wanted->access != ACCESS_READ)) ||
        (given->key == KEY_COPY_OUT && wanted->key != KEY_COPY_OUT))
        return false;
    /* --copy-out skips files that could run code, unless its destination itself is such a place. */
    if (given->key == KEY_COPY_OUT &&
        (path_runs_code(path_below(wanted->path, given->path)) ||
         path_is_in_git_directory(path_below(wanted->path, given->path)) ||
         (path_runs_code(wanted->path) && !path_runs_code(given->path))))
        return false;
    for_each (mask, &bound->plan.masks)
        if (path_below(wanted->path, mask->path) && !path_below(given->path, mask->path) &&
            (mask->kind != MASK_FREEZE || wanted->access != ACCESS_READ))
            return false;
    return true;
}

bool resolved_policy_gives(const struct resolved_policy *bound, const struct host_access *wanted)
{
    for_each (each, &bound->accesses)
        if (gives(bound, each, wanted))
            return true;
    return false;
}

static const char *added_path(const struct resolved_policy *request,
                              const struct resolved_policy *bound, enum key_id key)
{
    static const char *const verbs[] = {"reading", "writing", "connecting to"};
    for_each (wanted, &request->accesses)
        if (wanted->key == key && !resolved_policy_gives(bound, wanted))
            return text_format(request->settings.arena, "%s %s", verbs[wanted->access],
                               wanted->path);
    return NULL;
}

bool variable_is_covered(const struct strings *patterns, const char *pattern)
{
    for_each (known, patterns) {
        /* Only a plain prefix with a final star is certain to cover another pattern. */
        size_t plain = strcspn(*known, "*?");
        if (text_equal(*known, pattern) ||
            (strpbrk(pattern, "*?")
                 ? text_equal(*known + plain, "*") && strncmp(*known, pattern, plain) == 0
                 : fnmatch(*known, pattern, 0) == 0))
            return true;
    }
    return false;
}

static bool rule_is_covered(const struct host_rules *rules, const struct host_rule *wanted)
{
    const uint16_t ports[] = {wanted->port ? wanted->port : HTTP_PORT,
                              wanted->port ? wanted->port : HTTPS_PORT};
    auto_arena arena = {0};
    /* No rule can have "*" as a host's name, so only another wildcard matches this one. */
    const char *host = wanted->wildcard ? text_format(&arena, "*.%s", wanted->name) : wanted->name;
    return rules_match(rules, host, ports[0]) && rules_match(rules, host, ports[1]);
}

static const char *added_secret(const struct resolved_policy *request,
                                const struct resolved_policy *bound, enum key_id key)
{
    struct arena *arena = request->settings.arena;
    for_each (secret, &request->policy.secrets) {
        const struct secret *given = NULL;
        for_each (each, &bound->policy.secrets)
            given = text_equal(each->name, secret->name) ? each : given;
        if (keys[key].wider == WIDER_BY_SECRET_SOURCES &&
            !text_equal(given ? given->from : text_format(arena, "env:%s", secret->name),
                        secret->from))
            return text_format(arena, "another source for %s", secret->name);
        for_each (host, &secret->hosts)
            if (keys[key].wider == WIDER_BY_SECRET_HOSTS &&
                (!given || !rule_is_covered(&given->hosts, host)))
                return text_format(arena, "%s@%s", secret->name, rule_text(arena, host));
    }
    return NULL;
}

/* Whether one item of the bound gives all that one item of the request does. */
static bool item_covers(enum key_comparison wider, const struct value *given,
                        const struct value *item)
{
    return text_equal(given->text, item->text) ||
           (wider == WIDER_BY_ALLOW_RULES && tools_rule_covers(given->text, item->text)) ||
           (wider == WIDER_BY_CACHE_NAMES && text_equal(given->first, item->first)) ||
           (wider == WIDER_BY_HOST_PORTS && given->group == item->group);
}

static bool item_is_given(const struct resolved_policy *bound, enum key_id key,
                          const struct value *item)
{
    enum key_comparison wider = keys[key].wider;
    bool has_host_network = bound->policy.network == NETWORK_HOST;
    struct host_rule rule;
    if (wider == WIDER_BY_VARIABLES)
        return variable_is_covered(&bound->policy.env_pass, item->text);
    if (wider == WIDER_BY_HOSTS)
        return has_host_network ||
               (rule_parse(bound->settings.arena, item->text, &rule, &(struct error){0}) &&
                rule_is_covered(&bound->policy.allowed, &rule));
    if (wider == WIDER_BY_HIDE_PATTERNS && *item->text != '!')
        return true;
    if ((wider == WIDER_BY_ADDED_HOSTS || wider == WIDER_BY_HOST_PORTS) && has_host_network)
        return true;
    /* Without an `allow` rule, the bound lets any program run. */
    if ((wider == WIDER_BY_ALLOW_RULES || wider == WIDER_BY_HELPERS) &&
        bound->settings.of[KEY_TOOLS_ALLOW].count == 0)
        return true;
    for_each (given, &bound->settings.of[key])
        if (item_covers(wider, given, item))
            return true;
    return false;
}

static const char *added_item(const struct resolved_policy *request,
                              const struct resolved_policy *bound, enum key_id key)
{
    for_each (item, &request->settings.of[key])
        if (!item_is_given(bound, key, item))
            return item->text;
    return NULL;
}

const char *policy_diff_omitted(const struct resolved_policy *request,
                                const struct resolved_policy *bound, enum key_id key)
{
    for_each (item, &bound->settings.of[key])
        if (*item->text != '!' && !setting_has_text(&request->settings.of[key], item->text))
            return text_format(request->settings.arena, "doing without %s", item->text);
    return NULL;
}

/* In a list, even the order of the items counts. */
static const char *any_difference(struct arena *arena, const struct setting *wanted,
                                  const struct setting *given)
{
    for (size_t i = 0; i < wanted->count; i++)
        if (i == given->count || !text_equal(wanted->items[i].text, given->items[i].text))
            return wanted->items[i].text;
    return wanted->count < given->count
               ? text_format(arena, "doing without %s", given->items[wanted->count].text)
               : NULL;
}

static const char *text_if(bool wider, const struct value *wanted)
{
    return wider ? wanted->text : NULL;
}

const char *policy_diff(const struct resolved_policy *request, const struct resolved_policy *bound,
                        enum key_id key)
{
    static const int breadth[] = {[NETWORK_NONE] = 0, [NETWORK_ALLOWLIST] = 1, [NETWORK_HOST] = 2};
    const struct value *wanted = settings_value(&request->settings, key);
    const struct value *given = settings_value(&bound->settings, key);
    const char *found;
    switch (keys[key].wider) {
    case WIDER_IF_DIFFERENT:
        break;
    case WIDER_NEVER:
    case WIDER_IF_TOKEN_ITEM_DROPPED: /* bounds.c checks this, since it knows a token */
        return NULL;
    case WIDER_IF_HIGHER:
        return text_if(wanted->number > given->number, wanted);
    case WIDER_IF_LOWER:
        return text_if(wanted->number < given->number, wanted);
    case WIDER_IF_LIMIT_RAISED:
        return text_if(given->number != NO_LIMIT &&
                           (wanted->number == NO_LIMIT || wanted->number > given->number),
                       wanted);
    case WIDER_IF_PIN_CHANGED:
        return text_if(!text_equal(given->text, keys[key].fallback) &&
                           !text_equal(wanted->text, given->text),
                       wanted);
    case WIDER_IF_OWN_VALUE:
        return text_if(!text_equal(wanted->text, keys[key].fallback) &&
                           !text_equal(wanted->text, given->text),
                       wanted);
    case WIDER_BY_NETWORK_MODE:
        return text_if(breadth[wanted->number] > breadth[given->number], wanted);
    case WIDER_IF_ITEM_ADDED:
    case WIDER_BY_CACHE_NAMES:
    case WIDER_BY_VARIABLES:
    case WIDER_BY_HOSTS:
    case WIDER_BY_ADDED_HOSTS:
    case WIDER_BY_HOST_PORTS:
    case WIDER_BY_HELPERS:
        return added_item(request, bound, key);
    case WIDER_IF_ITEM_DROPPED:
        return policy_diff_omitted(request, bound, key);
    case WIDER_BY_HIDE_PATTERNS:
        found = policy_diff_omitted(request, bound, key);
        return found ? found : added_item(request, bound, key);
    case WIDER_BY_ALLOW_RULES:
        return !wanted && given ? "every tool" : added_item(request, bound, key);
    case WIDER_BY_SECRET_HOSTS:
    case WIDER_BY_SECRET_SOURCES:
        return added_secret(request, bound, key);
    case WIDER_BY_PATHS:
        return added_path(request, bound, key);
    }
    return any_difference(request->settings.arena, &request->settings.of[key],
                          &bound->settings.of[key]);
}

const char *policy_diff_writable(const struct resolved_policy *request,
                                 const struct resolved_policy *bound)
{
    for_each (kept, &bound->accesses) {
        const struct host_access writing = {kept->path, ACCESS_WRITE, KEY_RW};
        bool in_writable = false;
        for_each (above, &bound->accesses)
            in_writable |= above->access == ACCESS_WRITE && path_below(kept->path, above->path);
        if (kept->key == KEY_RO && in_writable && !resolved_policy_gives(bound, &writing) &&
            resolved_policy_gives(request, &writing))
            return text_format(request->settings.arena, "writing %s", kept->path);
    }
    return NULL;
}
