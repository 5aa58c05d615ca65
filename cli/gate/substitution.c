/* A token, or an `allow` rule, names a program. This file finds the settings that would make that
 * name run a different program. */
#include "backends/base/path.h"
#include "cli/gate/policy_diff.h"

#include <stdlib.h>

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

static const char *substitute_by(const struct resolved_policy *request, enum key_id key,
                                 const struct value *value)
{
    struct arena *arena = request->settings.arena;
    enum key_effect changes = keys[key].changes;
    if (changes == CHANGES_PROGRAMS ||
        (changes == CHANGES_VARIABLES &&
         (text_equal(value->first, "PATH") || text_after(value->first, "LD_"))))
        return text_format(arena, "%s, which could change what a program's name stands for",
                           changes == CHANGES_PROGRAMS ? value->text : value->first);
    const char *target =
        changes == CHANGES_MOUNTS && value->second ? path_expand_home(arena, value->second) : NULL;
    if (target && may_hold_programs(&request->plan,
                                    path_clean(arena, path_join(arena, WORK_DIRECTORY, target))))
        return text_format(arena, "a mount at %s, where programs are kept", target);
    return NULL;
}

const char *policy_diff_substitutes(const struct resolved_policy *request,
                                    const struct resolved_policy *bound, enum key_id key)
{
    for_each (value, &request->settings.of[key]) {
        const char *found = setting_has_text(&bound->settings.of[key], value->text)
                                ? NULL
                                : substitute_by(request, key, value);
        if (found)
            return found;
    }
    return NULL;
}
