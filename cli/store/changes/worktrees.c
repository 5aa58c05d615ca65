/* Keeps an apply from breaking a linked worktree that is still there. */
#include "cli/store/changes/worktrees.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"

#include <limits.h>

/* Returns the record's directory if the change is to the "gitdir" file that the host has there. */
static const char *record_of(const struct change *change, struct arena *arena)
{
    if (!change->old.mode || !change_kind(change) || !text_equal(path_name(change->path), "gitdir"))
        return NULL;
    const char *record = path_parent(arena, change->path);
    return change_is_in_git(change) &&
                   text_equal(path_name(path_parent(arena, record)), "worktrees")
               ? record
               : NULL;
}

const char *worktree_removed_by(const struct change *change, struct arena *arena)
{
    return change->new.mode ? NULL : record_of(change, arena);
}

/* After a prune, `git worktree add` can give the record's name to a new worktree. */
static bool names_another_worktree(const struct project *project, const struct change *gitdir)
{
    auto_fd host = project_read_file(project, gitdir->path);
    auto_fd kept = kept_open_bytes(project->kept, gitdir, &gitdir->new);
    return !same_bytes(host, kept);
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

/* Holds back the changes below a directory, and returns whether there were any. */
static bool hold_back_below(const struct changes *all, bool *wanted, const char *path,
                            bool only_deletions)
{
    const struct change *directory = changes_find(all, path);
    struct changes below = directory ? changes_below(all, directory) : (struct changes){0};
    bool any = false;
    for_each (change, &below) {
        if (only_deletions && change->new.mode)
            continue;
        any |= wanted[change - all->items];
        wanted[change - all->items] = false;
    }
    return any;
}

void worktrees_hold_back(const struct project *project, bool *wanted, struct apply_state *apply)
{
    struct arena *arena = project->kept->arena;
    const struct changes *all = &project->kept->changes;
    for_each (change, all) {
        const char *record = record_of(change, arena);
        if (!record)
            continue;
        bool stays = worktree_stays(project, wanted, change, record);
        bool replaced = change->new.mode != 0;
        if (replaced && !(stays && names_another_worktree(project, change)))
            continue;
        if (wanted[change - all->items] && (!stays || strings_contain(&apply->paths, record)))
            continue;
        /* Without the record, `git gc` has dropped what only that worktree refers to. */
        const char *git_directory = path_parent(arena, path_parent(arena, record));
        bool held = hold_back_below(all, wanted, record, false);
        held |= hold_back_below(all, wanted, path_join(arena, git_directory, "objects"), true);
        if (held)
            vector_push(
                arena, &apply->notes,
                text_format(arena,
                            "held back, since %s: the %s of %s, and the removal of any git objects",
                            stays ? "that worktree still exists"
                                  : "a worktree's record is removed only as a whole",
                            replaced ? "replacement" : "removal", record));
    }
}
