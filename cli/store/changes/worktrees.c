/* Keeps an apply from breaking a linked worktree that is still there. */
#include "cli/store/changes/worktrees.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"

#include <limits.h>

const char *worktree_removed_by(const struct change *change, struct arena *arena)
{
    if (!change->old.mode || change->new.mode || !text_equal(path_name(change->path), "gitdir"))
        return NULL;
    const char *record = path_parent(arena, change->path);
    return change_is_in_git(change) &&
                   text_equal(path_name(path_parent(arena, record)), "worktrees")
               ? record
               : NULL;
}

/* Returns whether the ".git" file that the record names will still exist after the apply. */
static bool worktree_stays(const struct project *project, const bool *wanted,
                           const struct change *gitdir, const char *record)
{
    auto_arena arena = {0};
    const struct kept *kept = project->kept;
    auto_fd file = project_read_file(project, gitdir->path);
    const char *text = file < 0 ? NULL : fd_read_all(&arena, file, PATH_MAX, NULL);
    if (!text)
        return false;
    const char *dot_git = path_clean(&arena, path_join(&arena, kept_host_path(kept, &arena, record),
                                                       text_trim(&arena, text, strlen(text))));
    const char *inside = path_below(dot_git, kept->workspace);
    const struct change *change = inside ? changes_find(&kept->changes, inside) : NULL;
    return path_exists(dot_git) &&
           !(change && !change->new.mode &&wanted[change - kept->changes.items]);
}

/* Holds back the deletions below a directory, and returns whether there were any. */
static bool hold_back_deletions(const struct changes *all, bool *wanted, const char *path)
{
    const struct change *directory = changes_find(all, path);
    struct changes below = directory ? changes_below(all, directory) : (struct changes){0};
    bool any = false;
    for_each (change, &below) {
        any |= !change->new.mode &&wanted[change - all->items];
        wanted[change - all->items] &= change->new.mode != 0;
    }
    return any;
}

void worktrees_hold_back(const struct project *project, bool *wanted, struct apply_state *apply)
{
    struct arena *arena = project->kept->arena;
    const struct changes *all = &project->kept->changes;
    for_each (change, all) {
        const char *record = worktree_removed_by(change, arena);
        if (!record)
            continue;
        bool stays = worktree_stays(project, wanted, change, record);
        if (wanted[change - all->items] && (!stays || strings_contain(&apply->paths, record)))
            continue;
        /* Without the record, `git gc` has dropped what only that worktree refers to. */
        const char *git_directory = path_parent(arena, path_parent(arena, record));
        bool held = hold_back_deletions(all, wanted, record);
        held |= hold_back_deletions(all, wanted, path_join(arena, git_directory, "objects"));
        if (held)
            vector_push(
                arena, &apply->notes,
                text_format(arena, "held back, since %s: the removal of %s, and of any git objects",
                            stays ? "that worktree still exists"
                                  : "a worktree's record is removed only as a whole",
                            record));
    }
}
