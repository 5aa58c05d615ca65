/* Turns the grants that the user named into mounts, and refuses those that cannot be honoured. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/internal.h"

/* The version of the layout of kept caches is part of their path. */
#define CACHE_STORE "bx/caches/v1"

bool resolve_source(const struct plan *plan, const char *named, struct plan_mount *mount,
                    struct error *error)
{
    const char *path = path_expand_home(plan->arena, named);
    if (!path)
        return fail(error, "%s: there is no home directory", named);
    if (*path != '/' && !plan->host_cwd)
        return fail(error, "%s: the current directory no longer exists", named);
    const char *absolute = *path == '/' ? path : path_join(plan->arena, plan->host_cwd, path);
    const char *real =
        absolute == plan->host_cwd ? absolute : plan_resolve_links(plan, absolute, error);
    if (!real)
        return false;
    if (lstat(real, &mount->info) < 0)
        return fail_errno(error, "%s", named);
    if (is_kernel_path(real))
        return fail(error, "%s: the host's /proc, /sys and /dev cannot be granted", named);
    if (plan_is_own_path(plan, real))
        return fail(error, "%s belongs to bx itself, and no sandbox may see it", real);
    if (strings_contain(&plan->secret_files, real))
        return fail(error, "%s holds a secret, which is never to enter the sandbox", real);
    mount->source = real;
    mount->named = named;
    mount->target = path_clean(plan->arena, absolute);
    mount->as_owner = true;
    return true;
}

static bool resolve_cache(struct plan *plan, const char *name, struct plan_mount *mount,
                          struct error *error)
{
    const char *store = path_in_user_directory(plan->arena, USER_CACHE, CACHE_STORE);
    if (!store) {
        error_set(error, "there is no home directory to keep the cache in");
        return fail_advising(error, "set XDG_CACHE_HOME");
    }
    const char *path = path_join(plan->arena, store, name);
    if (!path_make_private(plan->arena, path) || !(mount->source = path_real(plan->arena, path)) ||
        stat(mount->source, &mount->info) < 0)
        return fail_errno(error, "cannot make %s", path);
    find_new_own_directories(plan);
    mount->as_owner = true;
    return true;
}

static bool check_file_type(const struct grant *grant, const struct plan_mount *mount,
                            struct error *error)
{
    mode_t mode = mount->info.st_mode;
    if (grant->kind == GRANT_SOCKET)
        return S_ISSOCK(mode) || fail(error, "%s is not a socket", grant->source);
    if (S_ISDIR(mode) || S_ISREG(mode))
        return true;
    error_set(error, "%s is neither a file nor a directory", grant->source);
    if (S_ISSOCK(mode))
        error_advise(error, "grant a socket with --socket");
    return false;
}

static bool resolve_target(struct plan *plan, const struct grant *grant, struct plan_mount *mount,
                           struct error *error)
{
    struct arena *arena = plan->arena;
    if (grant->target) {
        const char *named = grant->target;
        mount->in_home = text_equal(named, "~") || text_after(named, "~/");
        if (mount->in_home)
            named = text_format(arena, "%s%s", plan->home, named + 1);
        mount->target = path_clean(arena, path_join(arena, WORK_DIRECTORY, named));
        if (plan->aliased)
            mount->target = plan_default_target(plan, mount->target);
    } else if (!mount->source) {
        return fail(error, "it needs a destination");
    } else if (plan->workspace && path_below(mount->source, plan->workspace)) {
        mount->target = plan_default_target(plan, mount->source);
    } else if (text_equal(mount->target, WORK_DIRECTORY)) {
        error_set(error, "%s would cover the workspace", grant->source);
        return fail_advising(error, "give it another place with %s:/DESTINATION", grant->source);
    }
    if (text_equal(mount->target, "/") || path_below(mount->target, ENGINE_DIRECTORY) ||
        is_kernel_path(mount->target)) {
        error_set(error, "nothing can be mounted at %s", mount->target);
        return fail_advising(error, "choose another destination");
    }
    return true;
}

static bool plan_grant(struct plan *plan, const struct grant *grant, struct error *error)
{
    struct plan_mount mount = {.size = grant->size};
    switch (grant->kind) {
    case GRANT_TMPFS:
        mount.kind = grant->size == NO_LIMIT ? MOUNT_SCRATCH : MOUNT_TMPFS;
        break;
    case GRANT_CACHE:
        mount.kind = MOUNT_RW;
        if (!resolve_cache(plan, grant->source, &mount, error))
            return false;
        break;
    case GRANT_RO:
    case GRANT_RW:
    case GRANT_SOCKET:
        mount.kind = grant->kind == GRANT_RO   ? MOUNT_RO
                     : grant->kind == GRANT_RW ? MOUNT_RW
                                               : MOUNT_SOCKET;
        if (!resolve_source(plan, grant->source, &mount, error) ||
            !check_file_type(grant, &mount, error))
            return false;
        break;
    }
    if (!resolve_target(plan, grant, &mount, error))
        return false;
    vector_push(plan->arena, &plan->mounts, mount);
    return true;
}

bool plan_grants(struct plan *plan, struct error *error)
{
    for_each (grant, &plan->policy->grants)
        if (!plan_grant(plan, grant, error))
            return fail_within(error, "%s", grant->origin);
    for_each (mount, &plan->mounts)
        if (mount->kind == MOUNT_RW && text_equal(mount->source, "/"))
            return fail(error, "/ cannot be writable: it holds the host's /proc, /sys and /dev");
    return true;
}
