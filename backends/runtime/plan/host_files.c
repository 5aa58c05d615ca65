/* Resolves the files that bx itself reads or writes: the ends of a copy, the result, profiles,
 * tokens, modules and certificates. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>

void plan_add_judged_path(struct plan *plan, const char *named, const char *real)
{
    struct judged_path path = {.named = named, .real = real};
    if (lstat(real, &path.info) < 0)
        path.info = (struct stat){0};
    vector_push(plan->arena, &plan->judged_paths, path);
}

/* Returns `real`, unless the gate has judged the paths and saw another file under this name. */
static const char *if_judged(const struct plan *plan, const char *named, const char *real,
                             struct error *error)
{
    struct stat info;
    if (!real || !plan->only_judged_paths)
        return real;
    for_each (path, &plan->judged_paths)
        if (text_equal(path->named, named) && text_equal(path->real, real) &&
            (!path->info.st_mode || lstat(real, &info) < 0 || same_file(&info, &path->info)))
            return real;
    error_set(error, "it has come to lead to another file, %s, since the run was judged", real);
    return NULL;
}

const char *plan_resolve_input(const struct plan *plan, const char *named, struct error *error)
{
    struct plan_mount mount;
    return resolve_source(plan, named, &mount, error) ? if_judged(plan, named, mount.source, error)
                                                      : NULL;
}

const char *plan_resolve_destination(const struct plan *plan, const char *named,
                                     struct error *error)
{
    struct arena *arena = plan->arena;
    const char *expanded = path_expand_home(arena, named);
    char *absolute =
        text_format(arena, "%s",
                    path_join(arena, plan->host_cwd ? plan->host_cwd : "/proc/self/cwd",
                              expanded ? expanded : named));
    for (char *end = absolute + strlen(absolute) - 1; end > absolute && *end == '/'; end--)
        *end = '\0';
    const char *parent = plan_resolve_links(plan, path_parent(arena, absolute), error);
    const char *path =
        parent ? path_clean(arena, path_join(arena, parent, path_name(absolute))) : NULL;
    struct stat info;
    return if_judged(plan, named,
                     path && lstat(path, &info) == 0 ? plan_resolve_links(plan, path, error) : path,
                     error);
}

const char *plan_resolve_output(const struct plan *plan, const char *named, struct error *error)
{
    const char *real = plan_resolve_destination(plan, named, error);
    if (!real || !plan_is_own_path(plan, real))
        return real;
    error_set(error, "%s belongs to bx itself", real);
    return NULL;
}

/* A link may lead into what the user has granted, but not into what plan_protect has added. */
static struct plan with_only_grants(const struct plan *plan)
{
    struct plan granted = *plan;
    granted.copied = (struct strings){0};
    granted.mounts = (struct plan_mounts){0};
    for_each (mount, &plan->mounts)
        if (!mount->git_dir)
            vector_push(plan->arena, &granted.mounts, *mount);
    return granted;
}

const char *plan_resolve_named(const struct plan *plan, const char *path, struct error *error)
{
    const struct plan granted = with_only_grants(plan);
    const char *real = plan_follow_links(
        &granted, NULL,
        path_join(plan->arena, plan->host_cwd ? plan->host_cwd : "/proc/self/cwd", path));
    if (real || errno != EXDEV) {
        if (!real)
            error_set_errno(error, "%s", path);
        return real;
    }
    error_set(error, "%s: a symbolic link inside the project leads out of it", path);
    error_advise(error, "name the file that you mean by its real path");
    error->number = EXDEV;
    return NULL;
}

static bool names_descriptor(const char *path)
{
    const char *digits = text_after(path, "/dev/fd/") ? text_after(path, "/dev/fd/")
                                                      : text_after(path, "/proc/self/fd/");
    return text_equal(path, "/dev/stdin") || (digits && !digits[strspn(digits, "0123456789")]);
}

int plan_open_named(struct arena *arena, const char *path, struct error *error)
{
    const int flags = O_RDONLY | O_NOCTTY;
    int file = fd_open(AT_FDCWD, path, flags, names_descriptor(path) ? 0 : RESOLVE_NO_SYMLINKS);
    if (file < 0 && errno == ELOOP) {
        struct plan plan;
        plan_init(&plan, arena, NULL);
        plan.workspace = plan_repository_root(&plan);
        const char *real = plan_resolve_named(&plan, path, error);
        if (!real)
            return -1;
        file = fd_open(AT_FDCWD, real, flags, RESOLVE_NO_SYMLINKS);
    }
    if (file < 0)
        error_set_errno(error, "%s", path);
    return file;
}
