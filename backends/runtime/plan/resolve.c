/* The first steps of planning: from a policy to the mounts that the gate judges. */
#include "backends/base/path.h"
#include "backends/runtime/plan/internal.h"

#include <limits.h>
#include <unistd.h>

void plan_add_file(struct plan *plan, const char *path, const char *content)
{
    vector_push(plan->arena, &plan->files, {.path = path, .content = content});
}

void plan_add_mask(struct plan *plan, enum mask_kind kind, const char *path, const char *content)
{
    vector_push(plan->arena, &plan->masks, {.kind = kind, .path = path, .content = content});
}

const char *plan_default_target(const struct plan *plan, const char *host_path)
{
    const char *inside = plan->workspace ? path_below(host_path, plan->workspace) : NULL;
    return inside ? path_join(plan->arena, WORK_DIRECTORY, inside) : host_path;
}

bool is_granted(const struct plan *plan, const char *inside)
{
    for_each (mount, &plan->mounts)
        if (mount->source && path_below(inside, mount->target) &&
            !path_below(mount->target, WORK_DIRECTORY))
            return true;
    return false;
}

/* HOME keeps its host name where it can, because version managers embed that name. */
static void plan_scratch(struct plan *plan)
{
    const char *home = plan->host_home;
    if (!home || plan->policy->image || (!plan->policy->toolchains && !plan->workspace) ||
        is_system_path(home) || is_kernel_path(home) || path_below(home, WORK_DIRECTORY) ||
        text_in_list(home, "/ /tmp /var /var/tmp /run /dev/shm", ' '))
        home = FALLBACK_HOME;
    plan->home = home;
    const char *const private[] = {"/tmp", "/var/tmp", "/dev/shm", home};
    for_each_in (target, private)
        vector_push(plan->arena, &plan->mounts,
                    {.kind = MOUNT_SCRATCH, .target = *target, .in_home = *target == home});
}

int plan_level(const struct plan *plan)
{
    const struct policy *policy = plan->policy;
    int level =
        policy->network != NETWORK_NONE || policy->published.count > 0 || policy->copy_out.count > 0
            ? 2
            : policy->copy_in.count > 0 || plan->package_caches.count > 0;
    for_each (mount, &plan->mounts) {
        int needed = mount->kind == MOUNT_RW || mount->kind == MOUNT_SOCKET ? 2 : !!mount->source;
        if (mount->kind == MOUNT_RW && plan->real_home &&
            path_below(plan->real_home, mount->source))
            needed = 3;
        if (mount->kind == MOUNT_SOCKET && policy->untrusted)
            needed = 3;
        level = needed > level ? needed : level;
    }
    return policy->untrusted && policy->network == NETWORK_HOST ? 3 : level;
}

void plan_init(struct plan *plan, struct arena *arena, const struct policy *policy)
{
    *plan = (struct plan){.arena = arena, .policy = policy, .cwd = WORK_DIRECTORY};
    char cwd[PATH_MAX];
    if (getcwd(cwd, sizeof cwd))
        plan->host_cwd = text_copy(arena, cwd, strlen(cwd));
    plan->host_home = path_home(arena);
    plan->real_home = plan->host_home ? path_real(arena, plan->host_home) : NULL;
}

void hide_secret_files(struct plan *plan)
{
    for_each (source, &plan->policy->secret_sources) {
        const char *file = text_after(*source, "file:");
        if (!file || !(file = path_expand_home(plan->arena, file)))
            continue;
        /* A live sandbox's monitor has left the directory in which it was started. */
        file = path_join(plan->arena, plan->host_cwd ? plan->host_cwd : "", file);
        if (!(file = path_real(plan->arena, file)) || strings_contain(&plan->secret_files, file))
            continue;
        vector_push(plan->arena, &plan->secret_files, file);
        plan_add_mask(plan, MASK_HIDE, file, NULL);
    }
}

void plan_begin(struct plan *plan, struct arena *arena, const struct policy *policy)
{
    plan_init(plan, arena, policy);
    find_own_directories(plan);
    if (policy)
        hide_secret_files(plan);
}

bool plan_resolve(struct plan *plan, struct error *error)
{
    if (!plan_resolve_workspace(plan, error))
        return false;
    plan_scratch(plan);
    if (!plan_grants(plan, error))
        return false;
    if (plan->policy->package_caches)
        find_package_caches(plan);
    plan->level = plan_level(plan);
    return true;
}

bool plan_of_project(struct plan *plan, struct arena *arena, const char *workspace,
                     const struct strings *hide, struct error *error)
{
    struct policy *policy = arena_alloc(arena, sizeof *policy);
    *policy = (struct policy){.workspace = WORKSPACE_NAMED,
                              .workspace_path = workspace,
                              .hide = hide ? *hide : (struct strings){0},
                              .keep = true};
    plan_begin(plan, arena, policy);
    plan->host_cwd = workspace;
    if (!plan_resolve_workspace(plan, error) || !plan_protect(plan, error))
        return false;
    mask_own_files(plan, false);
    return true;
}
