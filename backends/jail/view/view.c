/* Puts the parts of the view together, in the order in which they depend on each other. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/jail/view/parts.h"

#include <limits.h>
#include <time.h>
#include <unistd.h>

#define FALLBACK_HOME "/home/" SANDBOX_USER

void view_add_file(struct view *view, const char *path, const char *content)
{
    vector_push(view->arena, &view->files, {.path = path, .content = content});
}

void view_add_mask(struct view *view, enum mask_kind kind, const char *path, const char *content)
{
    vector_push(view->arena, &view->masks, {.kind = kind, .path = path, .content = content});
}

const char *view_default_target(const struct view *view, const char *host_path)
{
    const char *inside = view->workspace ? path_below(host_path, view->workspace) : NULL;
    return inside ? path_join(view->arena, WORK_DIRECTORY, inside) : host_path;
}

const char *view_locate(const struct view *view, const char *host_path)
{
    const char *found = NULL;
    for_each (mount, &view->mounts) {
        const char *inside = mount->source && mount->kind != MOUNT_ENGINE_SYSTEM
                                 ? path_below(host_path, mount->source)
                                 : NULL;
        if (inside && !found)
            found = path_join(view->arena, mount->target, inside);
    }
    return found;
}

const struct view_mount *view_mount_at(const struct view *view, struct arena *arena,
                                       const char *inside, const char **host_path)
{
    const struct view_mount *top = NULL;
    for_each (mount, &view->mounts)
        if (mount->kind != MOUNT_ENGINE_SYSTEM && path_below(inside, mount->target))
            top = mount;
    const char *below = top ? path_below(inside, top->target) : NULL;
    if (top && top->kind == MOUNT_ALIAS)
        return view_mount_at(view, arena, path_join(arena, WORK_DIRECTORY, below), host_path);
    *host_path = top && top->source ? path_join(arena, top->source, below) : NULL;
    return top;
}

struct strings view_writable_places(const struct view *view)
{
    struct strings places = {0};
    for_each (mount, &view->mounts) {
        bool covered =
            mount_is_system(mount) || mount->kind == MOUNT_RO || mount->kind == MOUNT_SOCKET;
        for_each (above, &places)
            covered |= path_below(mount->target, *above) != NULL;
        if (!covered)
            vector_push(view->arena, &places, mount->target);
    }
    return places;
}

bool is_granted(const struct view *view, const char *inside)
{
    for_each (mount, &view->mounts)
        if (mount->source && path_below(inside, mount->target) &&
            !path_below(mount->target, WORK_DIRECTORY))
            return true;
    return false;
}

/* HOME keeps its host name where it can, because version managers embed that name. */
static void plan_scratch(struct view *view)
{
    const char *home = view->host_home;
    if (!home || view->policy->image || (!view->policy->toolchains && !view->workspace) ||
        is_system_path(home) || is_kernel_path(home) || path_below(home, WORK_DIRECTORY) ||
        text_in_list(home, "/ /tmp /var /var/tmp /run /dev/shm", ' '))
        home = FALLBACK_HOME;
    view->home = home;
    const char *const private[] = {"/tmp", "/var/tmp", "/dev/shm", home};
    for_each_in (target, private)
        vector_push(view->arena, &view->mounts, {.kind = MOUNT_SCRATCH, .target = *target});
}

/* /work and all in it come before the alias that repeats them; otherwise parents come first. */
static size_t mount_rank(const struct view_mount *mount)
{
    if (mount_is_system(mount))
        return 0;
    return strlen(mount->target) + (path_below(mount->target, WORK_DIRECTORY) ? 0 : 1U << 20);
}

/* An insertion sort, because mounts on one target must keep their order. */
static void sort_mounts(struct view *view)
{
    struct view_mount *mounts = view->mounts.items;
    for (size_t i = 1; i < view->mounts.count; i++) {
        struct view_mount moved = mounts[i];
        size_t to = i;
        for (size_t rank = mount_rank(&moved); to > 0 && mount_rank(&mounts[to - 1]) > rank; to--)
            mounts[to] = mounts[to - 1];
        mounts[to] = moved;
    }
}

static int level_of(const struct view *view)
{
    const struct policy *policy = view->policy;
    int level =
        policy->network != NETWORK_NONE || policy->published.count > 0 || policy->copy_out.count > 0
            ? 2
            : policy->copy_in.count > 0;
    for_each (mount, &view->mounts) {
        int needed = mount->kind == MOUNT_RW || mount->kind == MOUNT_SOCKET ? 2 : !!mount->source;
        if (mount->kind == MOUNT_RW && view->real_home &&
            path_below(view->real_home, mount->source))
            needed = 3;
        if (mount->kind == MOUNT_SOCKET && policy->untrusted)
            needed = 3;
        level = needed > level ? needed : level;
    }
    return policy->untrusted && policy->network == NETWORK_HOST ? 3 : level;
}

void view_begin(struct view *view, const struct job *job)
{
    *view = (struct view){.arena = job->arena,
                          .policy = job->policy,
                          .egress = job->egress,
                          .layers = job->layers,
                          .assessed = job->assessed};
    char cwd[PATH_MAX];
    if (getcwd(cwd, sizeof cwd))
        view->host_cwd = text_copy(view->arena, cwd, strlen(cwd));
    view->host_home = path_home(view->arena);
    view->real_home = view->host_home ? path_real(view->arena, view->host_home) : NULL;
}

static void begin(struct view *view, const struct job *job)
{
    view_begin(view, job);
    clock_gettime(CLOCK_REALTIME, &view->planned_at);
    find_own_directories(view);
    for (size_t i = 0; job->policy && i < job->policy->secret_sources.count; i++) {
        const char *file = text_after(job->policy->secret_sources.items[i], "file:");
        if (file && (file = path_expand_home(view->arena, file)) &&
            (file = path_real(view->arena, file)) && !strings_contain(&view->secret_files, file))
            vector_push(view->arena, &view->secret_files, file);
    }
}

void view_preview(const struct job *job, const char **workspace, const char **cwd)
{
    struct view view;
    struct error unused; /* the real plan will meet it again */
    begin(&view, job);
    bool planned = plan_workspace(&view, &unused);
    *workspace = planned ? view.workspace : NULL;
    *cwd = planned ? view.cwd : WORK_DIRECTORY;
}

const char *view_resolve_output(const struct job *job, const char *named, struct error *error)
{
    struct view view;
    struct error unused;
    begin(&view, job);
    if (job->policy)
        plan_workspace(&view, &unused);
    const char *real = view_resolve_destination(&view, named, error);
    if (!real || !view_is_own_path(&view, real))
        return real;
    error_set(error, "%s belongs to bx itself", real);
    return NULL;
}

bool view_of_project(struct view *view, struct arena *arena, const char *workspace,
                     const struct strings *hide, struct error *error)
{
    struct policy *policy = arena_alloc(arena, sizeof *policy);
    *policy = (struct policy){.workspace = WORKSPACE_NAMED,
                              .workspace_path = workspace,
                              .hide = hide ? *hide : (struct strings){0},
                              .keep = true};
    const struct job job = {.arena = arena, .policy = policy};
    begin(view, &job);
    view->host_cwd = workspace;
    if (!plan_workspace(view, error) || !protect_grants(view, error))
        return false;
    mask_own_files(view, &job);
    return true;
}

bool view_assess(struct view *view, const struct job *job, bool thorough, struct error *error)
{
    begin(view, job);
    if (!plan_workspace(view, error))
        return false;
    plan_scratch(view);
    if (!plan_grants(view, error) || (thorough && !protect_grants(view, error)))
        return false;
    if (view->policy->package_caches)
        plan_package_caches(view);
    view->level = level_of(view);
    return true;
}

/* Between the gate and the run, and above all while a person thinks, a path can be swapped. */
bool view_hold_to_assessment(struct view *view, struct error *error)
{
    for_each (mount, &view->mounts) {
        bool judged = !mount->source || view_is_own_path(view, mount->source);
        for_each (known, &view->assessed->mounts)
            judged |=
                !judged && known->source && known->kind == mount->kind &&
                text_equal(known->source, mount->source) && same_file(&known->info, &mount->info) &&
                text_equal(known->named ? known->named : "", mount->named ? mount->named : "");
        if (!judged)
            return fail(error,
                        "a grant has come to lead to another file, %s, since the run was judged",
                        mount->source);
    }
    for_each (mask, &view->assessed->imposed) {
        bool known = false;
        for_each (own, &view->masks)
            known |= text_equal(own->path, mask->path) && own->kind >= mask->kind;
        if (!known)
            vector_push(view->arena, &view->masks, *mask);
    }
    return true;
}

static bool can_guard_mounts(const struct view *view, struct error *error)
{
    for_each (mount, &view->mounts) {
        bool changes = mount->kind == MOUNT_RW || (mount->workspace && view->policy->keep);
        if (changes && !view_is_own_path(view, mount->source) &&
            !view_can_guard_hooks(view, mount->source, error))
            return false;
    }
    return true;
}

bool view_plan(struct view *view, const struct job *job, const char *backend, struct error *error)
{
    if (!view_assess(view, job, true, error) ||
        (view->assessed && !view_hold_to_assessment(view, error)) || !plan_toolchains(view, error))
        return false;
    if (!can_guard_mounts(view, error))
        return false;
    plan_system(view, backend);
    mask_own_files(view, job);
    plan_environment(view, backend);
    /* A module can start no program. */
    if ((view->restricts_programs =
             job->policy->program_lists.count > 0 && !text_equal(backend, wasm_backend.name)))
        plan_runnable(view);
    sort_mounts(view);
    return true;
}
