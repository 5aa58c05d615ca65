/* Finds the host's file that the command's first word names. If it is a module, that decides the
 * backend, and bx itself reads it. */
#include "backends/base/path.h"
#include "backends/runtime/plan/internal.h"

#include <errno.h>
#include <stdlib.h>

/* Whether it comes from --ro or --rw. */
static bool is_file_grant(const struct plan_mount *mount)
{
    return mount->named && !mount->workspace &&
           (mount->kind == MOUNT_RO || mount->kind == MOUNT_RW);
}

/* The host path that a grant shows at `inside`, or NULL. The deepest grant is on top, and of two
 * with one target the later. */
static const char *through_grants(const struct plan *plan, const char *inside)
{
    const struct plan_mount *top = NULL;
    for_each (mount, &plan->mounts)
        if (is_file_grant(mount) && path_below(inside, mount->target) &&
            (!top || path_below(mount->target, top->target)))
            top = mount;
    return top ? path_join(plan->arena, top->source, path_below(inside, top->target)) : NULL;
}

static const char *existing(const char *path)
{
    return path && path_exists(path) ? path : NULL;
}

/* What the path means inside the sandbox comes first, then what it means to the caller. */
static const char *find_path(const struct plan *plan, const char *named)
{
    struct arena *arena = plan->arena;
    const char *inside = path_clean(arena, path_join(arena, plan->cwd, named));
    if (plan->aliased)
        inside = plan_default_target(plan, inside);
    const char *in_work = plan->workspace ? path_below(inside, WORK_DIRECTORY) : NULL;
    const char *found = existing(through_grants(plan, inside));
    if (!found && in_work)
        found = existing(path_join(arena, plan->workspace, in_work));
    return found ? found : existing(named);
}

/* Most commands are in these directories, which no project can change. */
static bool is_system_program(const char *path)
{
    auto_arena arena = {0};
    return text_in_list(path_parent(&arena, path),
                        "/usr/local/sbin /usr/local/bin /usr/sbin /usr/bin /sbin /bin", ' ');
}

bool plan_find_program(struct plan *plan, const char *name, struct error *error)
{
    const char *found =
        strchr(name, '/') || backend_for_suffix(name) ? find_path(plan, name) : NULL;
    bool on_path = found ? is_system_program(found) : !strchr(name, '/');
    if (!found && on_path)
        found = path_search(plan->arena, name, getenv("PATH"));
    error->number = ENOENT;
    if (found && !is_system_program(found))
        found = plan_resolve_named(plan, found, error);
    plan->program = (struct plan_program){.name = name, .path = found, .on_path = on_path};
    return found != NULL;
}

/* Whether the policy's patterns hide a file of the workspace. The backend is chosen before the
 * masks are made, so they cannot be asked. */
static bool is_hidden(const struct plan *plan, const char *host_path)
{
    const char *relative = plan->workspace ? path_below(host_path, plan->workspace) : NULL;
    if (!relative || !patterns_hide_on_host(patterns_compile(plan->arena, &plan->policy->hide),
                                            plan->workspace, relative))
        return false;
    /* A grant of that very file shows it. */
    for_each (mount, &plan->mounts)
        if (is_file_grant(mount) && text_equal(mount->source, host_path))
            return false;
    return true;
}

const char *readable_program(const struct plan *plan)
{
    const struct plan_program *program = &plan->program;
    /* The descriptor gives the file that the gate saw, whatever has been moved to its path. */
    const char *file = program->opened ? program->opened : program->path;
    return !file ||
                   (!program->on_path && backend_for_module(file) && is_hidden(plan, program->path))
               ? NULL
               : file;
}
