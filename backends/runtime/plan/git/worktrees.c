/* git takes a linked worktree whose directory it cannot see for a deleted one. It then prunes the
 * worktree's record, worktrees/NAME, and after that the objects that only the record referred to.
 */
#include "backends/api/classify.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/git/internal.h"

#define LOCK_REASON "outside the sandbox\n"

/* Returns whether the command finds a file of the host's under the path that it has there. */
static bool is_shown_at_host_path(const struct plan *plan, const char *path)
{
    const char *in_workspace = plan->aliased ? path_below(path, plan->workspace) : NULL;
    const char *inside = in_workspace ? path_join(plan->arena, WORK_DIRECTORY, in_workspace) : path;
    const struct plan_mount *top = NULL;
    for_each (mount, &plan->mounts)
        if (path_below(inside, mount->target) && (!top || path_below(mount->target, top->target)))
            top = mount;
    const char *relative = top && top->source ? path_below(inside, top->target) : NULL;
    return relative && text_equal(path_join(plan->arena, top->source, relative), path) &&
           plan_lets_in(plan, top->source, path, &(const char *){NULL});
}

void git_mask_worktree_record(struct git_scan *scan, const char *record)
{
    struct plan *plan = scan->plan;
    struct arena *arena = plan->arena;
    if (!plan->guards_host)
        return;
    if (text_equal(record, scan->repository.git_dir)) {
        /* The workspace's own record names its host path, which may not exist inside. */
        if (scan->moved_git_dir && !plan->aliased)
            plan_add_mask(plan, MASK_REPLACE, path_join(arena, record, "gitdir"),
                          WORK_DIRECTORY "/.git\n");
        return;
    }
    const char *tree = git_read_path(scan, record, "gitdir", "");
    if (tree && path_below(tree, scan->repository.root) && is_shown_at_host_path(plan, tree)) {
        if (plan->writes_host)
            git_freeze(plan, "/", tree);
        return;
    }
    /* No lock can be put in a directory of the host's, so there the record is read-only. */
    if (plan->writes_host) {
        git_freeze(plan, "/", record);
        plan->has_frozen_worktree = true;
    }
    const char *lock = path_join(arena, record, "locked");
    if (plan->policy->keep && !path_exists(lock))
        vector_push(arena, &plan->masks,
                    {.kind = MASK_REPLACE, .path = lock, .content = LOCK_REASON, .creates = true});
}

/* Expiry locks the HEAD of every worktree, and `git gc` would fail at a read-only one. */
void git_disable_reflog_expiry(struct plan *plan)
{
    if (plan->has_frozen_worktree && plan->git_config)
        plan->git_config = text_format(
            plan->arena, "%s[gc]\n\treflogExpire = never\n\treflogExpireUnreachable = never\n",
            plan->git_config);
}
