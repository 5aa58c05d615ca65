/* Which host directory becomes /work, and where the command starts. */
#include "backends/base/path.h"
#include "backends/runtime/plan/internal.h"

static enum mount_kind workspace_mount_kind(const struct policy *policy)
{
    static const enum mount_kind kinds[] = {[MODE_COW] = MOUNT_COW,
                                            [MODE_COPY] = MOUNT_COPY,
                                            [MODE_RO] = MOUNT_RO,
                                            [MODE_RW] = MOUNT_RW};
    return kinds[policy->mode];
}

static bool choose_directory(struct plan *plan, const char **chosen, struct error *error)
{
    const struct policy *policy = plan->policy;
    *chosen = NULL;
    if (policy->workspace == WORKSPACE_NONE)
        return true;
    if (policy->workspace == WORKSPACE_NAMED) {
        *chosen = policy->workspace_path;
        return true;
    }
    if (!plan->host_cwd) {
        error_set(error, "the current directory no longer exists");
        return fail_advising(error, "change to another, or pass -w DIR or -w none");
    }
    if (policy->workspace != WORKSPACE_CURRENT && (*chosen = plan_repository_root(plan)))
        return true;
    if (policy->workspace == WORKSPACE_REPOSITORY) {
        error_set(error, "-w git: %s is not in a git repository", plan->host_cwd);
        return fail_advising(error, "name the workspace with -w DIR");
    }
    if (is_project(plan, plan->host_cwd)) {
        *chosen = plan->host_cwd;
    } else if (policy->mode == MODE_RW) {
        error_set(error, "--write: %s is not a project, so writes would be lost", plan->host_cwd);
        return fail_advising(error, "to grant it all the same, add -w .");
    }
    return true;
}

static bool alias_collides(const char *path)
{
    return path_below(path, WORK_DIRECTORY) ||
           text_in_list(path, "/ /tmp /var /var/tmp /dev/shm /etc /usr /run", ' ') ||
           (is_system_path(path) && !path_below(path, "/usr"));
}

bool plan_resolve_workspace(struct plan *plan, struct error *error)
{
    const char *chosen;
    /* /work is always the first mount. */
    if (plan->mounts.count > 0)
        return true;
    if (!choose_directory(plan, &chosen, error))
        return false;
    struct plan_mount mount = {.kind = MOUNT_SCRATCH};
    if (chosen) {
        if (!resolve_source(plan, chosen, &mount, error))
            return fail_within(error, "cannot use the workspace");
        if (!S_ISDIR(mount.info.st_mode))
            return fail(error, "cannot use the workspace: %s is not a directory", chosen);
        mount.kind = workspace_mount_kind(plan->policy);
        plan->workspace = mount.source;
        /* The home directory and those above it would be covered by, or cover, the private one. */
        plan->aliased = !alias_collides(mount.source) &&
                        !(plan->host_home && path_below(plan->host_home, mount.source));
    }
    mount.target = WORK_DIRECTORY;
    mount.workspace = chosen != NULL;
    vector_push(plan->arena, &plan->mounts, mount);
    if (plan->aliased)
        vector_push(plan->arena, &plan->mounts,
                    {.kind = MOUNT_ALIAS, .target = plan->workspace, .info = mount.info});

    const char *start = plan->policy->chdir;
    if (start)
        start = path_expand_home(plan->arena, start);
    else if (plan->workspace && plan->host_cwd)
        start = path_below(plan->host_cwd, plan->workspace);
    const char *top = plan->policy->host_path && plan->aliased ? plan->workspace : WORK_DIRECTORY;
    plan->cwd = path_join(plan->arena, top, start ? start : "");
    return true;
}
