/* The backend is chosen before a view is planned, so this follows the policy's paths by itself. */
#include "backends/api/module.h"

#include "backends/api/classify.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

/* Where a path inside the sandbox comes from on the host, as far as the grants say. */
static const char *through_grants(const struct job *job, const char *inside)
{
    const char *found = NULL;
    for_each (grant, &job->policy->grants) {
        if (!grant->target || (grant->kind != GRANT_RO && grant->kind != GRANT_RW))
            continue;
        const char *target =
            path_clean(job->arena, path_join(job->arena, WORK_DIRECTORY, grant->target));
        const char *source = path_expand_home(job->arena, grant->source);
        if (source && path_below(inside, target))
            found = path_join(job->arena, source, path_below(inside, target));
    }
    return found;
}

static const char *existing(const char *path)
{
    return path && path_exists(path) ? path : NULL;
}

/* What the path means inside the sandbox comes first, then what it means to the caller. */
static const char *find_path(const struct job *job, const char *named)
{
    struct arena *arena = job->arena;
    const char *workspace = NULL;
    const char *start = WORK_DIRECTORY;
    if (*named != '/' || path_below(named, WORK_DIRECTORY))
        plan_preview(job, &workspace, &start);
    const char *inside = path_clean(arena, path_join(arena, start, named));
    const char *in_work = workspace ? path_below(inside, WORK_DIRECTORY) : NULL;
    const char *found = existing(through_grants(job, inside));
    if (!found && in_work)
        found = existing(path_join(arena, workspace, in_work));
    return found ? found : existing(named);
}

/* Most commands are here, where no project has a say. */
static bool is_system_program(const char *path)
{
    auto_arena arena = {0};
    return text_in_list(path_parent(&arena, path),
                        "/usr/local/sbin /usr/local/bin /usr/sbin /usr/bin /sbin /bin", ' ');
}

const char *module_locate(const struct job *job, bool *on_path, struct error *error)
{
    const char *named = job->argv[0];
    const char *found =
        strchr(named, '/') || backend_for_suffix(named) ? find_path(job, named) : NULL;
    *on_path = found ? is_system_program(found) : !strchr(named, '/');
    if (!found && *on_path)
        found = path_search(job->arena, named, getenv("PATH"));
    error->number = ENOENT;
    return !found || is_system_program(found) ? found : plan_resolve_named(job, found, error);
}

/* Opening `held` gives the file that the gate saw, whatever is moved to `path` after this check. */
static const char *if_same_file(const char *held, const char *path)
{
    struct stat judged;
    struct stat now;
    return stat(held, &judged) == 0 && stat(path, &now) == 0 && same_file(&judged, &now) ? held
                                                                                         : NULL;
}

const char *module_find(const struct job *job)
{
    bool on_path;
    struct error unused;
    const char *found = module_locate(job, &on_path, &unused);
    const char *judged = job->assessed ? job->assessed->module : found;
    if (!found || !judged || !text_equal(found, judged))
        return NULL;
    if (!on_path && module_is_wasm(found) && job_hides(job, found))
        return NULL;
    return job->assessed ? if_same_file(job->assessed->held_module, found) : found;
}

bool module_is_wasm(const char *path)
{
    return path && backend_for_module(path);
}
