/* Turns the grants that the user named into mounts, and refuses those that cannot be honoured. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/jail/engine.h"
#include "backends/jail/view/parts.h"

/* The version of the layout of kept caches is part of their path. */
#define CACHE_STORE "bx/caches/v1"

bool resolve_source(const struct view *view, const char *named, struct view_mount *mount,
                    struct error *error)
{
    const char *path = path_expand_home(view->arena, named);
    if (!path)
        return fail(error, "%s: there is no home directory", named);
    if (*path != '/' && !view->host_cwd)
        return fail(error, "%s: the current directory no longer exists", named);
    const char *absolute = *path == '/' ? path : path_join(view->arena, view->host_cwd, path);
    const char *real = absolute == view->host_cwd ? absolute : resolve_links(view, absolute, error);
    if (!real)
        return false;
    if (lstat(real, &mount->info) < 0)
        return fail_errno(error, "%s", named);
    if (is_kernel_path(real))
        return fail(error, "%s: the host's /proc, /sys and /dev cannot be granted", named);
    if (view_is_own_path(view, real))
        return fail(error, "%s belongs to bx itself, and no sandbox may see it", real);
    if (strings_contain(&view->secret_files, real))
        return fail(error, "%s holds a secret, which is never to enter the sandbox", real);
    mount->source = real;
    mount->named = named;
    mount->target = path_clean(view->arena, absolute);
    mount->as_owner = true;
    return true;
}

void view_pin(struct view *view, const char *named, const char *real)
{
    struct view_pin pin = {.named = named, .real = real};
    if (lstat(real, &pin.info) < 0)
        pin.info = (struct stat){0};
    vector_push(view->arena, &view->pins, pin);
}

static const char *if_judged(const struct view *view, const char *named, const char *real,
                             struct error *error)
{
    struct stat info;
    if (!real || !view->assessed)
        return real;
    for_each (pin, &view->assessed->pins)
        if (text_equal(pin->named, named) && text_equal(pin->real, real) &&
            (!pin->info.st_mode || lstat(real, &info) < 0 || same_file(&info, &pin->info)))
            return real;
    error_set(error, "it has come to lead to another file, %s, since the run was judged", real);
    return NULL;
}

const char *view_resolve_input(const struct view *view, const char *named, struct error *error)
{
    struct view_mount mount;
    return resolve_source(view, named, &mount, error) ? if_judged(view, named, mount.source, error)
                                                      : NULL;
}

const char *view_resolve_destination(const struct view *view, const char *named,
                                     struct error *error)
{
    struct arena *arena = view->arena;
    const char *expanded = path_expand_home(arena, named);
    char *absolute =
        text_format(arena, "%s",
                    path_join(arena, view->host_cwd ? view->host_cwd : "/proc/self/cwd",
                              expanded ? expanded : named));
    for (char *end = absolute + strlen(absolute) - 1; end > absolute && *end == '/'; end--)
        *end = '\0';
    const char *parent = resolve_links(view, path_parent(arena, absolute), error);
    const char *path =
        parent ? path_clean(arena, path_join(arena, parent, path_name(absolute))) : NULL;
    struct stat info;
    return if_judged(view, named,
                     path && lstat(path, &info) == 0 ? resolve_links(view, path, error) : path,
                     error);
}

static bool resolve_cache(struct view *view, const char *name, struct view_mount *mount,
                          struct error *error)
{
    const char *store = path_in_user_directory(view->arena, USER_CACHE, CACHE_STORE);
    if (!store) {
        error_set(error, "there is no home directory to keep the cache in");
        return fail_advising(error, "set XDG_CACHE_HOME");
    }
    const char *path = path_join(view->arena, store, name);
    if (!path_make_private(view->arena, path) || !(mount->source = path_real(view->arena, path)) ||
        stat(mount->source, &mount->info) < 0)
        return fail_errno(error, "cannot make %s", path);
    mount->as_owner = true;
    return true;
}

static bool check_file_type(const struct grant *grant, const struct view_mount *mount,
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

static bool resolve_target(struct view *view, const struct grant *grant, struct view_mount *mount,
                           struct error *error)
{
    struct arena *arena = view->arena;
    if (grant->target) {
        const char *named = grant->target;
        if (text_equal(named, "~") || text_after(named, "~/"))
            named = text_format(arena, "%s%s", view->home, named + 1);
        mount->target = path_clean(arena, path_join(arena, WORK_DIRECTORY, named));
        if (view->aliased)
            mount->target = view_default_target(view, mount->target);
    } else if (!mount->source) {
        return fail(error, "it needs a destination");
    } else if (view->workspace && path_below(mount->source, view->workspace)) {
        mount->target = view_default_target(view, mount->source);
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

static bool plan_grant(struct view *view, const struct grant *grant, struct error *error)
{
    struct view_mount mount = {.size = grant->size};
    switch (grant->kind) {
    case GRANT_TMPFS:
        mount.kind = grant->size == NO_LIMIT ? MOUNT_SCRATCH : MOUNT_TMPFS;
        break;
    case GRANT_CACHE:
        mount.kind = MOUNT_RW;
        if (!resolve_cache(view, grant->source, &mount, error))
            return false;
        break;
    case GRANT_RO:
    case GRANT_RW:
    case GRANT_SOCKET:
        mount.kind = grant->kind == GRANT_RO   ? MOUNT_RO
                     : grant->kind == GRANT_RW ? MOUNT_RW
                                               : MOUNT_SOCKET;
        if (!resolve_source(view, grant->source, &mount, error) ||
            !check_file_type(grant, &mount, error))
            return false;
        break;
    }
    if (!resolve_target(view, grant, &mount, error))
        return false;
    vector_push(view->arena, &view->mounts, mount);
    return true;
}

bool plan_grants(struct view *view, struct error *error)
{
    for_each (grant, &view->policy->grants)
        if (!plan_grant(view, grant, error))
            return fail_within(error, "%s", grant->origin);
    for_each (mount, &view->mounts)
        if (mount->kind == MOUNT_RW && text_equal(mount->source, "/"))
            return fail(error, "/ cannot be writable: it holds the host's /proc, /sys and /dev");
    return true;
}
