/* Files that the user names for bx itself to read: profiles, tokens, modules, certificates. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/jail/view/parts.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>

const char *view_resolve_named(const struct job *job, const char *path, struct error *error)
{
    struct view view;
    struct error unused; /* the real plan will meet it again */
    view_begin(&view, job);
    if (job->policy)
        plan_workspace(&view, &unused);
    else
        view.workspace = view_repository_root(&view);
    const char *absolute =
        path_join(job->arena, view.host_cwd ? view.host_cwd : "/proc/self/cwd", path);
    const char *real = resolve_within_view(&view, NULL, absolute);
    if (!real && errno == EXDEV && job->policy && job->policy->grants.count > 0) {
        view_assess(&view, job, false, &unused);
        real = resolve_within_view(&view, NULL, absolute);
    }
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

int view_open_named(struct arena *arena, const char *path, struct error *error)
{
    const int flags = O_RDONLY | O_NOCTTY;
    int file = fd_open(AT_FDCWD, path, flags, names_descriptor(path) ? 0 : RESOLVE_NO_SYMLINKS);
    if (file < 0 && errno == ELOOP) {
        const char *real = view_resolve_named(&(struct job){.arena = arena}, path, error);
        if (!real)
            return -1;
        file = fd_open(AT_FDCWD, real, flags, RESOLVE_NO_SYMLINKS);
    }
    if (file < 0)
        error_set_errno(error, "%s", path);
    return file;
}
