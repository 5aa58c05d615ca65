/* Which of two policies gives more, key by key. Where that cannot be told, it counts as more. */
#include "backends/api/classify.h"
#include "backends/api/hosts.h"
#include "backends/base/path.h"
#include "cli/gate/resolved_policy.h"
#include "cli/gate/tools.h"

#include <fnmatch.h>
#include <stdlib.h>

static const struct value *value_of(const struct resolved_policy *resolved, enum key_id key)
{
    return &resolved->settings.of[key].items[0];
}

static bool has_text(const struct setting *setting, const char *text)
{
    for_each (value, setting)
        if (text_equal(value->text, text))
            return true;
    return false;
}

/* What the bound hides or freezes below its own grant is no part of that grant. */
static bool gives(const struct resolved_policy *bound, const struct host_access *given,
                  const struct host_access *wanted)
{
    if (!path_below(wanted->path, given->path) ||
        (given->access != wanted->access &&
         (given->access != ACCESS_WRITE || wanted->access != ACCESS_READ)) ||
        (given->key == KEY_COPY_OUT && wanted->key != KEY_COPY_OUT))
        return false;
    /* A copy leaves out what could run code, unless its destination is such a place. */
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

static const char *excess_of_paths(const struct resolved_policy *request,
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
        /* A pattern is covered for certain only by a prefix and a star. */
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
    /* Only a pattern matches a name that no rule can spell. */
    const char *host = wanted->wildcard ? text_format(&arena, "*.%s", wanted->name) : wanted->name;
    return rules_match(rules, host, ports[0]) && rules_match(rules, host, ports[1]);
}

static const char *excess_of_secrets(const struct resolved_policy *request,
                                     const struct resolved_policy *bound, enum key_id key)
{
    struct arena *arena = request->settings.arena;
    for_each (secret, &request->policy.secrets) {
        const struct secret *given = NULL;
        for_each (each, &bound->policy.secrets)
            given = text_equal(each->name, secret->name) ? each : given;
        if (key == KEY_SECRET_SOURCE &&
            !text_equal(given ? given->from : text_format(arena, "env:%s", secret->name),
                        secret->from))
            return text_format(arena, "another source for %s", secret->name);
        for_each (host, &secret->hosts)
            if (key == KEY_SECRET && (!given || !rule_is_covered(&given->hosts, host)))
                return text_format(arena, "%s@%s", secret->name, rule_text(arena, host));
    }
    return NULL;
}

static bool item_is_given(const struct resolved_policy *bound, enum key_id key,
                          const struct value *item)
{
    const struct setting *given = &bound->settings.of[key];
    struct host_rule rule;
    if (key == KEY_ENV_PASS)
        return variable_is_covered(&bound->policy.env_pass, item->text);
    if (key == KEY_HIDE && *item->text != '!')
        return true;
    if ((key == KEY_ALLOWLIST || key == KEY_ADD_HOST || key == KEY_PUBLISH) &&
        bound->policy.network == NETWORK_HOST)
        return true;
    if (key == KEY_ALLOWLIST)
        return rule_parse(bound->settings.arena, item->text, &rule, &(struct error){0}) &&
               rule_is_covered(&bound->policy.allowed, &rule);
    for_each (each, given)
        if (key == KEY_TOOLS_ALLOW ? tools_rule_covers(each->text, item->text)
            : key == KEY_CACHE     ? text_equal(each->first, item->first)
                                   : key == KEY_PUBLISH && each->group == item->group)
            return true;
    return has_text(given, item->text) || ((key == KEY_TOOLS_ALLOW || key == KEY_TOOLS_HELPERS) &&
                                           bound->settings.of[KEY_TOOLS_ALLOW].count == 0);
}

static const char *excess_of_items(const struct resolved_policy *request,
                                   const struct resolved_policy *bound, enum key_id key)
{
    for_each (item, &request->settings.of[key])
        if (!item_is_given(bound, key, item))
            return item->text;
    return key == KEY_TOOLS_ALLOW && request->settings.of[key].count == 0 &&
                   bound->settings.of[key].count > 0
               ? "every tool"
               : NULL;
}

const char *policy_diff_omitted(const struct resolved_policy *request,
                                const struct resolved_policy *bound, enum key_id key)
{
    for_each (item, &bound->settings.of[key])
        if (*item->text != '!' && !has_text(&request->settings.of[key], item->text))
            return text_format(request->settings.arena, "doing without %s", item->text);
    return NULL;
}

static bool scalar_exceeds(const struct value *wanted, const struct value *given, enum key_id key)
{
    static const int breadth[] = {[NETWORK_NONE] = 0, [NETWORK_ALLOWLIST] = 1, [NETWORK_HOST] = 2};
    switch (key) {
    case KEY_TRUST:
    case KEY_SECCOMP:
    case KEY_REQUIRE_HARD:
    case KEY_REQUIRE_TOKEN:
    case KEY_AUDIT:
        return wanted->number < given->number;
    case KEY_SNAPSHOT:
    case KEY_TOOLCHAINS:
    case KEY_PACKAGE_CACHES:
    case KEY_SIZE:
    case KEY_OUTPUT:
    case KEY_APPROVE_FROM:
    case KEY_MAX_LEVEL:
    case KEY_WIDENING:
        return wanted->number > given->number;
    case KEY_MEMORY:
    case KEY_CPU:
    case KEY_PIDS:
    case KEY_TIMEOUT:
        return given->number != NO_LIMIT &&
               (wanted->number == NO_LIMIT || wanted->number > given->number);
    case KEY_NETWORK:
        return breadth[wanted->number] > breadth[given->number];
    case KEY_BACKEND:
    case KEY_IMAGE:
    case KEY_APPARMOR:
        return !text_equal(given->text, keys[key].fallback) &&
               !text_equal(wanted->text, given->text);
    case KEY_CA_FILE:
    case KEY_APPROVER:
        return !text_equal(wanted->text, keys[key].fallback) &&
               !text_equal(wanted->text, given->text);
    default:
        return false;
    }
}

const char *policy_diff(const struct resolved_policy *request, const struct resolved_policy *bound,
                        enum key_id key)
{
    const char *found;
    switch (key) {
    case KEY_WORKSPACE:
    case KEY_MODE:
    case KEY_RO:
    case KEY_RW:
    case KEY_SOCKET:
    case KEY_COPY_IN:
    case KEY_COPY_OUT:
        return excess_of_paths(request, bound, key);
    case KEY_SECRET:
    case KEY_SECRET_SOURCE:
        return excess_of_secrets(request, bound, key);
    case KEY_SECCOMP_DENY:
    case KEY_TOOLS_ASK:
    case KEY_TOOLS_DENY:
        return policy_diff_omitted(request, bound, key);
    case KEY_HIDE:
        return (found = policy_diff_omitted(request, bound, key))
                   ? found
                   : excess_of_items(request, bound, key);
    case KEY_EXTENDS:
    case KEY_TMPFS:
    case KEY_ENV_SET:
        return NULL;
    default:
        if (keys[key].list)
            return excess_of_items(request, bound, key);
        return scalar_exceeds(value_of(request, key), value_of(bound, key), key)
                   ? value_of(request, key)->text
                   : NULL;
    }
}

static bool may_hold_programs(const struct plan *plan, const char *target)
{
    auto_arena arena = {0};
    const char *path = getenv("PATH");
    struct strings places = text_split(
        &arena, text_format(&arena, "/usr:/bin:/sbin:/lib:/lib64:/etc:%s", path ? path : ""), ":");
    for_each (place, &places) {
        /* A directory of the workspace has two names inside. */
        const char *in_work = plan->workspace ? path_below(*place, plan->workspace) : NULL;
        const char *const names[] = {*place,
                                     in_work ? path_join(&arena, WORK_DIRECTORY, in_work) : ""};
        for_each_in (name, names)
            if (**name == '/' && (path_below(target, *name) || path_below(*name, target)))
                return true;
    }
    return false;
}

const char *policy_diff_substitutes(const struct resolved_policy *request,
                                    const struct resolved_policy *bound, enum key_id key)
{
    struct arena *arena = request->settings.arena;
    for_each (value, &request->settings.of[key]) {
        if (has_text(&bound->settings.of[key], value->text))
            continue;
        if (key == KEY_IMAGE || (key == KEY_ENV_SET && (text_equal(value->first, "PATH") ||
                                                        text_after(value->first, "LD_"))))
            return text_format(arena, "%s, which could change what a program's name stands for",
                               key == KEY_IMAGE ? value->text : value->first);
        const char *target = key >= KEY_RO && key <= KEY_SOCKET && value->second
                                 ? path_expand_home(arena, value->second)
                                 : NULL;
        if (target &&
            may_hold_programs(&request->plan,
                              path_clean(arena, path_join(arena, WORK_DIRECTORY, target))))
            return text_format(arena, "a mount at %s, where programs are kept", target);
    }
    return NULL;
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
