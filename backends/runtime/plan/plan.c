/* Puts the parts of the view together, in the order in which they depend on each other. */
#include "backends/api/module.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/internal.h"

#include <limits.h>
#include <time.h>
#include <unistd.h>

#define FALLBACK_HOME "/home/" SANDBOX_USER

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
        vector_push(plan->arena, &plan->mounts, {.kind = MOUNT_SCRATCH, .target = *target});
}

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

static int level_of(const struct plan *plan)
{
    const struct policy *policy = plan->policy;
    int level =
        policy->network != NETWORK_NONE || policy->published.count > 0 || policy->copy_out.count > 0
            ? 2
            : policy->copy_in.count > 0;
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

void plan_begin(struct plan *plan, const struct job *job)
{
    *plan = (struct plan){.arena = job->arena,
                          .policy = job->policy,
                          .layers = job->layers,
                          .assessed = job->assessed};
    char cwd[PATH_MAX];
    if (getcwd(cwd, sizeof cwd))
        plan->host_cwd = text_copy(plan->arena, cwd, strlen(cwd));
    plan->host_home = path_home(plan->arena);
    plan->real_home = plan->host_home ? path_real(plan->arena, plan->host_home) : NULL;
}

static void begin(struct plan *plan, const struct job *job)
{
    plan_begin(plan, job);
    clock_gettime(CLOCK_REALTIME, &plan->planned_at);
    find_own_directories(plan);
    for (size_t i = 0; job->policy && i < job->policy->secret_sources.count; i++) {
        const char *file = text_after(job->policy->secret_sources.items[i], "file:");
        if (file && (file = path_expand_home(plan->arena, file)) &&
            (file = path_real(plan->arena, file)) && !strings_contain(&plan->secret_files, file))
            vector_push(plan->arena, &plan->secret_files, file);
    }
}

void plan_preview(const struct job *job, const char **workspace, const char **cwd)
{
    struct plan plan;
    struct error unused; /* the real plan will meet it again */
    begin(&plan, job);
    bool planned = plan_workspace(&plan, &unused);
    *workspace = planned ? plan.workspace : NULL;
    *cwd = planned ? plan.cwd : WORK_DIRECTORY;
}

const char *plan_resolve_output(const struct job *job, const char *named, struct error *error)
{
    struct plan plan;
    struct error unused;
    begin(&plan, job);
    if (job->policy)
        plan_workspace(&plan, &unused);
    const char *real = plan_resolve_destination(&plan, named, error);
    if (!real || !plan_is_own_path(&plan, real))
        return real;
    error_set(error, "%s belongs to bx itself", real);
    return NULL;
}

bool plan_of_project(struct plan *plan, struct arena *arena, const char *workspace,
                     const struct strings *hide, struct error *error)
{
    struct policy *policy = arena_alloc(arena, sizeof *policy);
    *policy = (struct policy){.workspace = WORKSPACE_NAMED,
                              .workspace_path = workspace,
                              .hide = hide ? *hide : (struct strings){0},
                              .keep = true};
    const struct job job = {.arena = arena, .policy = policy};
    begin(plan, &job);
    plan->host_cwd = workspace;
    if (!plan_workspace(plan, error) || !protect_grants(plan, error))
        return false;
    mask_own_files(plan, &job);
    return true;
}

bool plan_assess(struct plan *plan, const struct job *job, bool thorough, struct error *error)
{
    begin(plan, job);
    if (!plan_workspace(plan, error))
        return false;
    plan_scratch(plan);
    if (!plan_grants(plan, error) || (thorough && !protect_grants(plan, error)))
        return false;
    if (plan->policy->package_caches)
        plan_package_caches(plan);
    plan->level = level_of(plan);
    return true;
}

/* Between the gate and the run, and above all while a person thinks, a path can be swapped. */
bool plan_hold_to_assessment(struct plan *plan, struct error *error)
{
    for_each (mount, &plan->mounts) {
        bool judged = !mount->source || plan_is_own_path(plan, mount->source);
        for_each (known, &plan->assessed->mounts)
            judged |=
                !judged && known->source && known->kind == mount->kind &&
                text_equal(known->source, mount->source) && same_file(&known->info, &mount->info) &&
                text_equal(known->named ? known->named : "", mount->named ? mount->named : "");
        if (!judged)
            return fail(error,
                        "a grant has come to lead to another file, %s, since the run was judged",
                        mount->source);
    }
    for_each (mask, &plan->assessed->imposed) {
        bool known = false;
        for_each (own, &plan->masks)
            known |= text_equal(own->path, mask->path) && own->kind >= mask->kind;
        if (!known)
            vector_push(plan->arena, &plan->masks, *mask);
    }
    return true;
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

static bool complete(struct plan *plan, const struct job *job, const struct backend *backend,
                     struct error *error)
{
    if (!plan_assess(plan, job, true, error) ||
        (plan->assessed && !plan_hold_to_assessment(plan, error)) || !plan_toolchains(plan, error))
        return false;
    if (!can_guard_mounts(plan, error))
        return false;
    plan->backend = backend;
    plan_system(plan, backend->name);
    mask_own_files(plan, job);
    plan_environment(plan, backend->name);
    /* A module can start no program. */
    if ((plan->restricts_programs = job->policy->program_lists.count > 0 && !backend->modules))
        plan_runnable(plan);
    sort_mounts(plan);
    return true;
}

static const struct plan *plan_for_backend(struct job job, const struct backend *backend,
                                           const char *module, struct error *error)
{
    struct plan *plan = arena_alloc(job.arena, sizeof *plan);
    if (backend->modules) {
        struct policy *policy = arena_alloc(job.arena, sizeof *policy);
        *policy = *job.policy;
        policy->toolchains = policy->package_caches = false;
        job.policy = policy;
    }
    if (!backend_check_policy(backend, job.policy, error) || !complete(plan, &job, backend, error))
        return NULL;
    plan->module = module;
    return plan;
}

const struct plan *plan_create(const struct job *job, struct result *result)
{
    const char *file = module_find(job);
    const struct backend *backend =
        backend_choose(job->arena, job->policy, job->argv[0], file, &result->error);
    if (!backend)
        return NULL;
    result->backend = backend->name;
    return plan_for_backend(*job, backend, file, &result->error);
}

const struct plan *plan_for_policy(struct arena *arena, const struct policy *policy,
                                   const struct backend *backend, const char *program,
                                   struct error *error)
{
    const struct job job = {
        .arena = arena, .policy = policy, .argv = (const char *[]){program, NULL}};
    return plan_for_backend(job, backend, backend->modules && program ? module_find(&job) : NULL,
                            error);
}
