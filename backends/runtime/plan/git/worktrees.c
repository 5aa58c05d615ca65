/* git takes a linked worktree whose directory it cannot see for a deleted one. It then prunes the
 * worktree's record, worktrees/NAME, and after that the objects that only the record referred to.
 */
#include "backends/base/path.h"
#include "backends/runtime/plan/git/internal.h"

#define LOCK_REASON "outside the sandbox\n"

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
    if (tree && plan->aliased && path_below(tree, scan->repository.root)) {
        if (plan->writes_host)
            git_freeze(plan, "/", tree);
        return;
    }
    /* No lock can be put in a directory of the host's, so there the record is read-only. */
    if (plan->writes_host)
        git_freeze(plan, "/", record);
    const char *lock = path_join(arena, record, "locked");
    if (plan->policy->keep && !path_exists(lock))
        vector_push(arena, &plan->masks,
                    {.kind = MASK_REPLACE, .path = lock, .content = LOCK_REASON, .creates = true});
}
