/* Resolves a policy's paths as a run would. */
#include "cli/gate/resolved_policy.h"

#include "backends/api/classify.h"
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
static bool add_input(struct resolved_policy *resolved, const char *named, struct error *error)
{
    if (!look_for(resolved, named, ACCESS_READ, KEY_COPY_IN))
        return true;
    const char *real = plan_resolve_input(&resolved->plan, named, error);
    if (!real)
        return false;
    add_access(resolved, real, ACCESS_READ, KEY_COPY_IN);
    plan_pin(&resolved->plan, named, real);
    return plan_protect_input(&resolved->plan, real, false, error);
}

static bool add_output(struct resolved_policy *resolved, const char *named, struct error *error)
{
    const char *real = plan_resolve_destination(&resolved->plan, named, &(struct error){0});
    if (!real)
        return true;
    add_access(resolved, real, ACCESS_WRITE, KEY_COPY_OUT);
    plan_pin(&resolved->plan, named, real);
    return plan_protect_output(&resolved->plan, real, false, error);
}

/* The policy without what would make planning fail. A cache is compared by its name. */
static struct policy resolvable_part(struct resolved_policy *resolved, struct job *job)
{
    struct policy part = resolved->policy;
    struct policy bare = part;
    struct error unused;
    bare.grants.count = 0;
    bare.mode = MODE_COW;
    job->policy = &bare;
    bool planned = plan_assess(&resolved->plan, job, false, &unused);
    if (!planned && part.workspace == WORKSPACE_NAMED)
        look_for(resolved, part.workspace_path, part.mode == MODE_RW ? ACCESS_WRITE : ACCESS_READ,
                 KEY_WORKSPACE);
    if (!planned || !resolved->plan.workspace)
        part.workspace = WORKSPACE_NONE;
    part.grants = (__typeof__(part.grants)){0};
    for_each (grant, &resolved->policy.grants) {
        enum access access = grant->kind == GRANT_RO   ? ACCESS_READ
                             : grant->kind == GRANT_RW ? ACCESS_WRITE
                                                       : ACCESS_CONNECT;
        if (grant->kind != GRANT_TMPFS && grant->kind != GRANT_CACHE &&
            look_for(resolved, grant->source, access,
                     access == ACCESS_READ    ? KEY_RO
                     : access == ACCESS_WRITE ? KEY_RW
                                              : KEY_SOCKET))
            vector_push(job->arena, &part.grants, *grant);
    }
    job->policy = NULL;
    return part;
}

bool resolved_policy_resolve(struct resolved_policy *resolved, struct error *error)
{
    struct arena *arena = resolved->settings.arena;
    struct plan *plan = &resolved->plan;
    struct job job = {.arena = arena};
    resolved->accesses.count = 0;
    if (!settings_resolve(&resolved->settings, &resolved->policy, error))
        return false;
    struct policy *part = arena_alloc(arena, sizeof *part);
    *part = resolvable_part(resolved, &job);
    job.policy = part;
    if (!plan_assess(plan, &job, true, error))
        return false;
    for_each (mount, &plan->mounts) {
        enum access access = mount->kind == MOUNT_RW       ? ACCESS_WRITE
                             : mount->kind == MOUNT_SOCKET ? ACCESS_CONNECT
                                                           : ACCESS_READ;
        enum key_id key = access == ACCESS_CONNECT ? KEY_SOCKET
                          : mount->workspace ? (access == ACCESS_WRITE ? KEY_MODE : KEY_WORKSPACE)
                                             : (access == ACCESS_WRITE ? KEY_RW : KEY_RO);
        /* The package caches have a key of their own. */
        if (mount->source && (mount->kind != MOUNT_COW || mount->workspace))
            add_access(resolved, mount->source, access, key);
        /* A read-only grant within a writable one is an exception to it. */
        if (mount->kind == MOUNT_RO)
            vector_push(arena, &plan->masks, {.kind = MASK_FREEZE, .path = mount->source});
    }
    for_each (source, &resolved->policy.copy_in)
        if (!text_equal(*source, "-") && !add_input(resolved, *source, error))
            return false;
    for_each (copy, &resolved->policy.copy_out)
        if (!add_output(resolved, copy->destination, error))
            return false;
    return true;
}

bool resolved_policy_still_holds(const struct resolved_policy *resolved, struct error *error)
{
    const struct policy *policy = &resolved->policy;
    struct job job = {
        .arena = resolved->settings.arena, .policy = policy, .assessed = &resolved->plan};
    struct plan plan;
    if (!plan_assess(&plan, &job, true, error) || !plan_hold_to_assessment(&plan, error))
        return false;
    for_each (pin, &resolved->plan.pins) {
        if (!plan_resolve_destination(&plan, pin->named, error))
            return fail_within(error, "%s", pin->named);
        if (!pin->info.st_mode && path_exists(pin->real)) {
            error_set(error, "%s has appeared since the run was judged", pin->real);
            return fail_advising(error, "see what it is, and run the command again");
        }
    }
    return true;
}
