/* Resolves paths without trusting the links in the project. */
#include "backends/api/plan_links.h"

#include "backends/base/fd.h"
#include "backends/base/links.h"
#include "backends/base/path.h"

#include <errno.h>

static bool in_project(const struct plan *plan, const struct repository *repository,
                       const char *path)
{
    const char *const tops[] = {plan->workspace, repository ? repository->root : NULL,
                                repository ? repository->common_dir : NULL};
    for_each_in (top, tops)
        if (*top && path_below(path, *top))
            return true;
    return plan->host_cwd && path_below(path, plan->host_cwd) && is_project(plan, plan->host_cwd);
}

static bool is_mounted_or_copied(const struct plan *plan, const char *path)
{
    for_each (mount, &plan->mounts)
        if (mount->source && path_below(path, mount->source))
            return true;
    for_each (source, &plan->copied)
        if (path_below(path, *source))
            return true;
    return false;
}

struct resolution {
    const struct plan *plan;
    const struct repository *repository;
    bool stop;
    const char *real;
    const char *project_link; /* the first on the way, or NULL */
};

static bool note_project_link(void *context, const char *link)
{
    struct resolution *found = context;
    if (!found->project_link &&
        in_project(found->plan, found->repository, path_parent(found->plan->arena, link)))
        found->project_link = link;
    return !found->project_link || !found->stop;
}

/* Checking and resolving are one walk, so that nothing can be swapped in between. With `stop`, a
 * link in the project ends it, and `real` is what that link names. */
static bool resolve(const struct plan *plan, const struct repository *repository,
                    const char *absolute, bool stop, struct resolution *found)
{
    struct link_walk walk = {plan->arena, note_project_link, found};
    *found = (struct resolution){plan, repository, stop};
    return (found->real = links_resolve(&walk, "/", absolute));
}

const char *plan_resolve_links(const struct plan *plan, const char *absolute, struct error *error)
{
    struct resolution found;
    if (!resolve(plan, NULL, absolute, true, &found)) {
        error_set_errno(error, "%s", absolute);
        return NULL;
    }
    if (!found.project_link)
        return found.real;
    error_set(error, "%s is a symbolic link inside the project", found.project_link);
    error_advise(error, "if you mean %s, name it directly", found.real);
    return NULL;
}

const char *plan_follow_links(const struct plan *plan, const struct repository *repository,
                              const char *absolute)
{
    struct resolution found;
    if (!resolve(plan, repository, absolute, false, &found))
        return NULL;
    errno = EXDEV;
    return !found.project_link || in_project(plan, repository, found.real) ||
                   is_mounted_or_copied(plan, found.real)
               ? found.real
               : NULL;
}

int plan_open_file(const struct plan *plan, const struct repository *repository, const char *path)
{
    int file = fd_open_regular(path);
    if (file >= 0 || errno != ELOOP)
        return file;
    const char *real = plan_follow_links(
        plan, repository, path_join(plan->arena, plan->host_cwd ? plan->host_cwd : "/", path));
    return real ? fd_open_regular(real) : -1;
}

const char *plan_read_file(const struct plan *plan, const struct repository *repository,
                           const char *path, size_t limit)
{
    auto_fd file = plan_open_file(plan, repository, path);
    return file < 0 ? NULL : fd_read_all(plan->arena, file, limit, NULL);
}
