/* Ceilings: the most that any request may have. Each is a profile, and all of them must be met. */
#include "backends/api/classify.h"
#include "backends/base/path.h"
#include "cli/config/network.h"
#include "cli/config/profiles.h"
#include "cli/gate/gate.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#define MACHINE_CEILING "/etc/bx/ceiling.ini"

enum { USUAL_PATIENCE_MS = 300000 };

/* A ceiling for a directory of projects hides in the current one what a plain run there does. */
static bool protect_project(struct resolved_policy *ceiling, const char *project,
                            struct error *error)
{
    for_each (host_access, &ceiling->accesses)
        if ((host_access->key == KEY_WORKSPACE || host_access->key == KEY_MODE) &&
            path_below(project, host_access->path))
            return plan_protect_directory(&ceiling->plan, project, error);
    return true;
}

static bool resolve_ceiling(struct resolved_policy *ceiling, struct error *error)
{
    const struct plan *plan = &ceiling->plan;
    if (!resolved_policy_resolve(ceiling, error))
        return false;
    const char *project = plan_repository_root(plan);
    if (!project && plan->host_cwd && is_project(plan, plan->host_cwd))
        project = plan->host_cwd;
    return !project || protect_project(ceiling, project, error);
}

/* With `binding`, the caller is bound even if no ceiling has been found before this one. */
static bool add_ceiling(struct gate *gate, const char *named, bool binding, struct error *error)
{
    struct resolved_policy ceiling = {.name = text_format(gate->arena, "the ceiling %s", named)};
    const char *path = strchr(named, '/') ? named : text_format(gate->arena, "./%s", named);
    if (!settings_init(&ceiling.settings, gate->arena, error) ||
        !profile_apply(&ceiling.settings, path, error) || !resolve_ceiling(&ceiling, error)) {
        if (binding || gate->ceilings.count > 0)
            gate_withhold(gate, &ceiling.settings, error);
        return fail_within(error, "cannot use %s", ceiling.name);
    }
    const struct value *approver = &ceiling.settings.of[KEY_APPROVER].items[0];
    if (!text_equal(approver->text, keys[KEY_APPROVER].fallback) && !strchr("/~", *approver->text))
        return fail(error, "%s: in a ceiling, the approver needs an absolute path",
                    approver->origin);
    vector_push(gate->arena, &gate->ceilings, ceiling);
    return true;
}

static struct gate_rules rules_of(const struct settings *settings)
{
    const struct setting *of = settings->of;
    const char *approver = of[KEY_APPROVER].items[0].text;
    struct gate_rules rules = {
        .approve_from = (int)of[KEY_APPROVE_FROM].items[0].number,
        .max_level = (int)of[KEY_MAX_LEVEL].items[0].number,
        .approver = text_equal(approver, keys[KEY_APPROVER].fallback) ? NULL : approver,
        .approval_ms = of[KEY_APPROVAL_TIMEOUT].items[0].number,
        .require_token = of[KEY_REQUIRE_TOKEN].items[0].number,
        .audit = (enum audit_mode)of[KEY_AUDIT].items[0].number};
    for_each (key, &of[KEY_KEYS])
        vector_push(settings->arena, &rules.keys, key->text);
    return rules;
}

bool gate_find_ceilings(struct gate *gate, const struct strings *named, struct error *error)
{
    struct stat info;
    const char *inherited = getenv("BX_CEILING");
    /* One that is there and cannot be read is no reason to go without. */
    if (((lstat(MACHINE_CEILING, &info) == 0 || errno != ENOENT) &&
         !add_ceiling(gate, MACHINE_CEILING, true, error)) ||
        (inherited && *inherited && !add_ceiling(gate, inherited, true, error)))
        return false;
    bool names_rules = gate->ceilings.count > 0 || (named->count > 0 && !gate->flags_only_tighten);
    for_each (path, named)
        if (!add_ceiling(gate, *path, gate->expects_token, error))
            return false;
    /* A later one may be the request's own. It can only tighten, and names no approver and no key.
     */
    struct gate_rules *rules = &gate->rules;
    *rules = names_rules ? rules_of(&gate->ceilings.items[0].settings)
                         : (struct gate_rules){.approve_from = 3,
                                               .max_level = 3,
                                               .approval_ms = USUAL_PATIENCE_MS,
                                               .audit = AUDIT_ON};
    for_each (ceiling, &gate->ceilings) {
        struct gate_rules own = rules_of(&ceiling->settings);
        rules->approve_from = MIN(rules->approve_from, own.approve_from);
        rules->max_level = MIN(rules->max_level, own.max_level);
        rules->require_token |= own.require_token;
        rules->audit = MAX(rules->audit, own.audit);
    }
    return true;
}

static bool is_default(const struct value *value)
{
    return text_equal(value->origin, ORIGIN_DEFAULT);
}

static void narrow_list(struct settings *settings, const struct resolved_policy *ceiling,
                        enum key_id key)
{
    struct setting *setting = &settings->of[key];
    size_t kept = 0;
    for_each (value, setting) {
        bool given =
            key == KEY_ENV_PASS && variable_is_covered(&ceiling->policy.env_pass, value->text);
        if (!is_default(value) || given || (key == KEY_HIDE && *value->text != '!'))
            setting->items[kept++] = *value;
    }
    setting->count = key == KEY_ENV_PASS || key == KEY_HIDE ? kept : setting->count;
    /* The last pattern decides, so the ceiling's come after the defaults and before the request's
     * own. */
    struct setting merged = {0};
    for (int part = 0; key == KEY_HIDE && part < 3; part++)
        for_each (value, part == 1 ? &ceiling->settings.of[key] : setting)
            if (part == 1 || is_default(value) == (part == 0))
                vector_push(settings->arena, &merged, *value);
    if (key == KEY_HIDE)
        *setting = merged;
    for_each (value, &ceiling->settings.of[key])
        if (key == KEY_SECCOMP_DENY ||
            (key == KEY_SECRET_SOURCE && !network_has_source(settings, value->first)))
            vector_push(settings->arena, setting, *value);
}

static void narrow_to(struct resolved_policy *request, const struct resolved_policy *ceiling)
{
    for (enum key_id key = 0; key < KEY_COUNT; key++) {
        struct value *value = request->settings.of[key].items;
        bool no_workspace = key == KEY_WORKSPACE && ceiling->policy.workspace == WORKSPACE_NONE &&
                            ceiling->accesses.count == 0;
        if (keys[key].list)
            narrow_list(&request->settings, ceiling, key);
        else if (value && is_default(value) && key != KEY_MODE &&
                 (key == KEY_WORKSPACE ? no_workspace
                                       : key == KEY_CA_FILE || policy_diff(request, ceiling, key)))
            *value = ceiling->settings.of[key].items[0];
    }
}

bool gate_narrow(struct gate *gate, struct result *result)
{
    struct resolved_policy *request = &gate->request;
    if (gate->ceilings.count == 0 && !gate->has_token) {
        gate->rules = rules_of(&request->settings);
        return true;
    }
    for (enum key_id key = KEY_APPROVE_FROM; key <= KEY_AUDIT; key++) {
        for_each (value, &request->settings.of[key]) {
            /* As `bx profile show` spells it out, which asks for nothing. */
            if (text_equal(value->text, keys[key].fallback))
                continue;
            error_set(&result->error,
                      "%s sets %s, which under a ceiling or a token only the ceiling may",
                      value->origin, keys[key].name);
            return gate_deny(gate, result, "ceiling", keys[key].name);
        }
    }
    for_each (ceiling, &gate->ceilings)
        narrow_to(request, ceiling);
    return true;
}
