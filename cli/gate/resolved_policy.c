/* Resolves a policy's paths as a run would. */
#include "cli/gate/resolved_policy.h"

#include "backends/api/classify.h"
#include "backends/api/host_files.h"
#include "backends/api/planner.h"
#include "backends/base/path.h"

#include <errno.h>

static void add_access(struct resolved_policy *resolved, const char *path, enum access access,
                       enum key_id key)
{
    vector_push(resolved->settings.arena, &resolved->accesses, {path, access, key});
}

/* What is not on this machine can still be compared by its name. Returns whether it is here. */
static bool look_for(struct resolved_policy *resolved, const char *named, enum access access,
                     enum key_id key)
{
    struct arena *arena = resolved->settings.arena;
    const struct plan *plan = &resolved->plan;
    struct error error;
    if (plan_resolve_input(plan, named, &error))
        return true;
    const char *expanded = path_expand_home(arena, named);
    if (error.number == ENOENT && expanded && plan->host_cwd)
        add_access(resolved, path_clean(arena, path_join(arena, plan->host_cwd, expanded)), access,
                   key);
    return false;
}

/* What a copy would leave out is no part of what the policy gives, so those masks are added. */
static bool add_input(struct resolved_policy *resolved, struct plan *compared, const char *named,
                      struct error *error)
{
    if (!look_for(resolved, named, ACCESS_READ, KEY_COPY_IN))
        return true;
    const char *real = plan_resolve_input(&resolved->plan, named, error);
    if (!real)
        return false;
    add_access(resolved, real, ACCESS_READ, KEY_COPY_IN);
    plan_add_judged_path(&resolved->plan, named, real);
    return plan_protect_input(compared, real, false, error);
}

static bool add_output(struct resolved_policy *resolved, struct plan *compared, const char *named,
                       struct error *error)
{
    const char *real = plan_resolve_destination(&resolved->plan, named, &(struct error){0});
    if (!real)
        return true;
    add_access(resolved, real, ACCESS_WRITE, KEY_COPY_OUT);
    plan_add_judged_path(&resolved->plan, named, real);
    return plan_protect_output(compared, real, false, error);
}

static void add_mount(struct resolved_policy *resolved, const struct plan_mount *mount)
{
    enum access access = mount->kind == MOUNT_RW       ? ACCESS_WRITE
                         : mount->kind == MOUNT_SOCKET ? ACCESS_CONNECT
                                                       : ACCESS_READ;
    enum key_id key = access == ACCESS_CONNECT ? KEY_SOCKET
                      : mount->workspace       ? (access == ACCESS_WRITE ? KEY_MODE : KEY_WORKSPACE)
                                               : (access == ACCESS_WRITE ? KEY_RW : KEY_RO);
    /* A cache is compared by its name. A copy-on-write git directory goes with its workspace. */
    if (mount->named || (mount->git_dir && mount->kind != MOUNT_COW))
        add_access(resolved, mount->source, access, key);
}

bool resolved_policy_list_accesses(struct resolved_policy *resolved, struct plan *compared,
                                   struct error *error)
{
    for_each (mount, &resolved->plan.mounts) {
        add_mount(resolved, mount);
        /* A read-only grant within a writable one is an exception to it. */
        if (mount->kind == MOUNT_RO)
            plan_add_mask(compared, MASK_FREEZE, mount->source, NULL);
    }
    for_each (source, &resolved->policy.copy_in)
        if (!text_equal(*source, "-") && !add_input(resolved, compared, *source, error))
            return false;
    for_each (copy, &resolved->policy.copy_out)
        if (!add_output(resolved, compared, copy->destination, error))
            return false;
    return true;
}

/* Takes out of `part`, the plan's policy, whatever would make planning fail or create a cache. */
static void drop_unresolvable(struct resolved_policy *resolved, struct policy *part)
{
    if (!plan_resolve_workspace(&resolved->plan, &(struct error){0})) {
        if (part->workspace == WORKSPACE_NAMED)
            look_for(resolved, part->workspace_path,
                     part->mode == MODE_RW ? ACCESS_WRITE : ACCESS_READ, KEY_WORKSPACE);
        part->workspace = WORKSPACE_NONE;
    }
    part->grants = (__typeof__(part->grants)){0};
    for_each (grant, &resolved->policy.grants) {
        enum access access = grant->kind == GRANT_RO   ? ACCESS_READ
                             : grant->kind == GRANT_RW ? ACCESS_WRITE
                                                       : ACCESS_CONNECT;
        if (grant->kind != GRANT_TMPFS && grant->kind != GRANT_CACHE &&
            look_for(resolved, grant->source, access,
                     access == ACCESS_READ    ? KEY_RO
                     : access == ACCESS_WRITE ? KEY_RW
                                              : KEY_SOCKET))
            vector_push(resolved->plan.arena, &part->grants, *grant);
    }
}

bool resolved_policy_resolve(struct resolved_policy *resolved, struct error *error)
{
    struct arena *arena = resolved->settings.arena;
    struct plan *plan = &resolved->plan;
    resolved->accesses.count = 0;
    if (!settings_resolve(&resolved->settings, &resolved->policy, error))
        return false;
    struct policy *part = arena_alloc(arena, sizeof *part);
    *part = resolved->policy;
    plan_begin(plan, arena, part);
    drop_unresolvable(resolved, part);
    return plan_resolve(plan, error) && plan_protect(plan, error) &&
           resolved_policy_list_accesses(resolved, plan, error);
}
