/* Loads the ceilings. A ceiling is a profile that states the most that a request may have, and a
 * request must meet all of them. */
#include "backends/api/classify.h"
#include "backends/base/path.h"
#include "cli/config/profiles.h"
#include "cli/gate/started.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#define MACHINE_CEILING "/etc/bx/ceiling.ini"

enum { DEFAULT_APPROVAL_MS = 300000 };

/* A ceiling's workspace may hold several projects. In the current project, the ceiling hides what a
 * plain run there would hide. */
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
    gate_limit_lifetime(&ceiling->settings);
    if (!resolved_policy_resolve(ceiling, error))
        return false;
    const char *project = plan_repository_root(plan);
    if (!project && plan->host_cwd && is_project(plan, plan->host_cwd))
        project = plan->host_cwd;
    return !project || protect_project(ceiling, project, error);
}

/* `binding` says that the caller is restricted even if this is the first ceiling. An error then
 * does not quote a file that the caller may not read. */
static bool add_ceiling(struct gate *gate, const char *named, bool binding, struct error *error)
{
    struct resolved_policy ceiling = {.name = text_format(gate->arena, "the ceiling %s", named)};
    const char *path = strchr(named, '/') ? named : text_format(gate->arena, "./%s", named);
    const bool applied = settings_init(&ceiling.settings, gate->arena, error) &&
                         profile_apply(&ceiling.settings, path, error);
    /* This replaces an error that could quote the file to which a command's link leads. */
    if (!gate_check_ceiling_files(gate, &ceiling.settings, error) || !applied ||
        !resolve_ceiling(&ceiling, error)) {
        if (binding || gate->ceilings.count > 0)
            gate_withhold(gate, &ceiling.settings, error);
        return fail_within(error, "cannot use %s", ceiling.name);
    }
    const struct value *approver = settings_value(&ceiling.settings, KEY_APPROVER);
    if (!text_equal(approver->text, keys[KEY_APPROVER].fallback) && !strchr("/~", *approver->text))
        return fail(error, "%s: in a ceiling, the approver needs an absolute path",
                    approver->origin);
    vector_push(gate->arena, &gate->ceilings, ceiling);
    return true;
}

struct gate_rules gate_rules_of(const struct settings *settings)
{
    const char *approver = settings_value(settings, KEY_APPROVER)->text;
    return (struct gate_rules){
        .approve_from = (int)settings_value(settings, KEY_APPROVE_FROM)->number,
        .max_level = (int)settings_value(settings, KEY_MAX_LEVEL)->number,
        .approver = text_equal(approver, keys[KEY_APPROVER].fallback) ? NULL : approver,
        .approval_ms = settings_value(settings, KEY_APPROVAL_TIMEOUT)->number,
        .require_token = settings_value(settings, KEY_REQUIRE_TOKEN)->number,
        .keys = settings_texts(settings, KEY_KEYS),
        .audit = (enum audit_mode)settings_value(settings, KEY_AUDIT)->number};
}

bool gate_find_ceilings(struct gate *gate, const struct strings *named, struct error *error)
{
    struct stat info;
    const char *inherited = getenv("BX_CEILING");
    /* A machine ceiling that exists and cannot be read stops the run. */
    if (((lstat(MACHINE_CEILING, &info) == 0 || errno != ENOENT) &&
         !add_ceiling(gate, MACHINE_CEILING, true, error)) ||
        (inherited && *inherited && !add_ceiling(gate, inherited, true, error)))
        return false;
    bool first_sets_rules =
        gate->ceilings.count > 0 || (named->count > 0 && !gate->flags_only_tighten);
    gate->flag_sets_rules = first_sets_rules && gate->ceilings.count == 0;
    const bool in_bounded_sandbox = gate->started && gate_is_bounded(&gate->started->gate);
    for_each (path, named)
        if (!add_ceiling(gate, *path, gate->expects_token || in_bounded_sandbox, error))
            return false;
    /* A later ceiling may be the caller's own. So it can only tighten the rules, and its approver
     * and keys are ignored. */
    struct gate_rules *rules = &gate->rules;
    *rules = first_sets_rules ? gate_rules_of(&gate->ceilings.items[0].settings)
                              : (struct gate_rules){.approve_from = 3,
                                                    .max_level = 3,
                                                    .approval_ms = DEFAULT_APPROVAL_MS,
                                                    .audit = AUDIT_ON};
    for_each (ceiling, &gate->ceilings) {
        struct gate_rules own = gate_rules_of(&ceiling->settings);
        rules->approve_from = MIN(rules->approve_from, own.approve_from);
        rules->max_level = MIN(rules->max_level, own.max_level);
        rules->require_token |= own.require_token;
        rules->audit = MAX(rules->audit, own.audit);
    }
    return true;
}
