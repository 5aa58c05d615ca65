/* The last step of planning: adds what the gate does not judge, and what the gate has imposed. */
#include "backends/base/path.h"
#include "backends/runtime/plan/git/git.h"
#include "backends/runtime/plan/internal.h"

#include <time.h>

/* /work and all in it come before the alias that repeats them; otherwise parents come first. */
static size_t mount_rank(const struct plan_mount *mount)
{
    if (mount_is_system(mount))
        return 0;
    return strlen(mount->target) + (path_below(mount->target, WORK_DIRECTORY) ? 0 : 1U << 20);
}

/* An insertion sort, because mounts on one target must keep their order. */
static void sort_mounts(struct plan *plan)
{
    struct plan_mount *mounts = plan->mounts.items;
    for (size_t i = 1; i < plan->mounts.count; i++) {
        struct plan_mount moved = mounts[i];
        size_t to = i;
        for (size_t rank = mount_rank(&moved); to > 0 && mount_rank(&mounts[to - 1]) > rank; to--)
            mounts[to] = mounts[to - 1];
        mounts[to] = moved;
    }
}

/* A backend that runs modules has no use for the host's toolchains and package caches. */
static void copy_policy(struct plan *plan)
{
    struct policy *policy = arena_alloc(plan->arena, sizeof *policy);
    *policy = *plan->policy;
    if (plan->backend->modules)
        policy->toolchains = policy->package_caches = false;
    plan->policy = policy;
}

/* Without a workspace or toolchains, nothing needs the home directory to have its host name. */
static void rename_home(struct plan *plan)
{
    if (plan->workspace || plan->policy->toolchains)
        return;
    for_each (mount, &plan->mounts) {
        const char *below = mount->in_home ? path_below(mount->target, plan->home) : NULL;
        if (below)
            mount->target = path_join(plan->arena, FALLBACK_HOME, below);
    }
    plan->home = FALLBACK_HOME;
}

static void mount_package_caches(struct plan *plan)
{
    for_each (cache, &plan->package_caches)
        if (plan->policy->package_caches && !is_granted(plan, cache->target))
            vector_push(plan->arena, &plan->mounts, *cache);
}

static void add_imposed_masks(struct plan *plan)
{
    hide_secret_files(plan);
    for_each (mask, &plan->imposed) {
        bool known = false;
        for_each (own, &plan->masks)
            known |= text_equal(own->path, mask->path) && own->kind >= mask->kind;
        if (!known)
            vector_push(plan->arena, &plan->masks, *mask);
    }
}

static bool can_guard_mounts(const struct plan *plan, struct error *error)
{
    for_each (mount, &plan->mounts) {
        bool changes = mount->kind == MOUNT_RW || (mount->workspace && plan->policy->keep);
        if (changes && !plan_is_own_path(plan, mount->source) &&
            !plan_can_guard_hooks(plan, mount->source, error))
            return false;
    }
    return true;
}

static bool complete(struct plan *plan, bool streams_output, struct error *error)
{
    const struct backend *backend = plan->backend;
    copy_policy(plan);
    rename_home(plan);
    clock_gettime(CLOCK_REALTIME, &plan->planned_at);
    find_new_own_directories(plan);
    if (!backend_check_policy(backend, plan->policy, error) || !plan_protect(plan, error))
        return false;
    /* With a workspace, plan_protect has done this. */
    if (!plan->workspace && (plan->policy->toolchains || plan->writes_host))
        git_configure_user(plan, &(struct repository){0}, &(struct strings){0});
    git_disable_reflog_expiry(plan);
    mount_package_caches(plan);
    add_imposed_masks(plan);
    if (!plan_toolchains(plan, error) || !can_guard_mounts(plan, error))
        return false;
    plan_system(plan, backend->name);
    mask_own_files(plan, streams_output);
    plan_environment(plan, backend->name);
    /* A module can start no program. */
    plan->restricts_programs = plan->policy->program_lists.count > 0 && !backend->modules;
    if (plan->restricts_programs)
        plan_runnable(plan);
    sort_mounts(plan);
    return true;
}

bool plan_complete(struct plan *plan, bool streams_output, struct result *result)
{
    /* If the gate has made the masks, bx may have waited for the log or for the store since. */
    if (plan->hide && !protect_again(plan, &result->error))
        return false;
    plan->module = readable_program(plan);
    plan->backend =
        backend_choose(plan->arena, plan->policy, plan->program.name, plan->module, &result->error);
    if (!plan->backend)
        return false;
    result->backend = plan->backend->name;
    return complete(plan, streams_output, &result->error);
}

const struct plan *plan_for_policy(struct arena *arena, const struct policy *policy,
                                   const struct backend *backend, struct error *error)
{
    struct plan *plan = arena_alloc(arena, sizeof *plan);
    plan_begin(plan, arena, policy);
    plan->backend = backend;
    if (!plan_resolve(plan, error))
        return NULL;
    return complete(plan, false, error) ? plan : NULL;
}
