/* Files that the user names for bx itself to read: profiles, tokens, modules, certificates. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>

const char *plan_resolve_named(const struct job *job, const char *path, struct error *error)
{
    struct plan plan;
    struct error unused; /* the real plan will meet it again */
    plan_begin(&plan, job);
    if (job->policy)
        plan_workspace(&plan, &unused);
    else
        plan.workspace = plan_repository_root(&plan);
    const char *absolute =
        path_join(job->arena, plan.host_cwd ? plan.host_cwd : "/proc/self/cwd", path);
    const char *real = plan_follow_links(&plan, NULL, absolute);
    if (!real && errno == EXDEV && job->policy && job->policy->grants.count > 0) {
        plan_assess(&plan, job, false, &unused);
        real = plan_follow_links(&plan, NULL, absolute);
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

int plan_open_named(struct arena *arena, const char *path, struct error *error)
{
    const int flags = O_RDONLY | O_NOCTTY;
    int file = fd_open(AT_FDCWD, path, flags, names_descriptor(path) ? 0 : RESOLVE_NO_SYMLINKS);
    if (file < 0 && errno == ELOOP) {
        const char *real = plan_resolve_named(&(struct job){.arena = arena}, path, error);
        if (!real)
            return -1;
        file = fd_open(AT_FDCWD, real, flags, RESOLVE_NO_SYMLINKS);
    }
    if (file < 0)
        error_set_errno(error, "%s", path);
    return file;
}
