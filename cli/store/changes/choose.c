/* Chooses which of a run's changes an apply makes. */
#include "backends/base/path.h"
#include "cli/store/changes/apply.h"
#include "cli/store/changes/renames.h"
#include "cli/store/changes/worktrees.h"

struct choice {
    const struct project *project;
    const struct changes *all;
    bool *wanted;
    size_t *parents; /* the index of each change's directory in `all`, or `all->count` */
};

/* Keeps a directory from being deleted while anything stays in it, and drops the changes in a new
 * directory that is not being created. */
static void reconcile_directories(const struct choice *choice)
{
    const struct change *all = choice->all->items;
    size_t count = choice->all->count;
    for (size_t i = count; i-- > 0;)
        if (choice->parents[i] < count && !S_ISDIR(all[choice->parents[i]].new.mode))
            choice->wanted[choice->parents[i]] &= choice->wanted[i];
    for (size_t i = 0; i < count; i++)
        if (choice->parents[i] < count && S_ISDIR(all[choice->parents[i]].new.mode) &&
            !S_ISDIR(all[choice->parents[i]].old.mode))
            choice->wanted[i] &= choice->wanted[choice->parents[i]];
}

/* Returns whether the change is in a git directory that still exists afterwards. Renames are not
 * looked for there: git's files often have the same contents, and applying half of git's work would
 * leave a branch behind. A git directory that is deleted as a whole is treated like any other
 * directory. */
static bool is_in_surviving_git_directory(const struct changes *all, const struct change *change)
{
    bool in_git = change_is_in_git(change);
    while (in_git && change && !text_equal(path_name(change->path), ".git"))
        change = changes_find_parent(all, change);
    return in_git && (!change || S_ISDIR(change->new.mode));
}

static bool is_below_any(const char *path, const struct strings *directories)
{
    for_each (directory, directories)
        if (path_below(path, *directory))
            return true;
    return false;
}

/* Returns the git directory if the change is to an object (objects/XX/NAME) or to a pack
 * (objects/pack/NAME), and NULL otherwise. */
static const char *git_directory_of_object(const struct change *change, struct arena *arena)
{
    const char *directory = path_parent(arena, change->path);
    const char *objects = path_parent(arena, directory);
    return change_is_in_git(change) && text_equal(path_name(objects), "objects") &&
                   !text_equal(path_name(directory), "info")
               ? path_parent(arena, objects)
               : NULL;
}

/* Returns whether a git directory's deleted HEAD, or its old reflog, is in a file that stays kept.
 * This shows a move even if the objects were then repacked, so that their bytes differ. */
static bool has_moved_head(const struct changes *all, const struct renames *renames,
                           const char *git_directory)
{
    auto_arena arena = {0};
    const struct change *head = changes_find(all, path_join(&arena, git_directory, "HEAD"));
    const struct change *log = changes_find(all, path_join(&arena, git_directory, "logs/HEAD"));
    return (head && !head->new.mode &&renames_include(renames, head)) ||
           (log && renames_include(renames, log));
}

/* Finds the git directories whose objects have moved into files that stay kept. The directory
 * itself may still be there, as after `mv repo elsewhere; git init repo`. */
static struct strings find_moved_git_directories(const struct changes *all,
                                                 const struct renames *renames, struct arena *arena)
{
    struct strings moved = {0};
    for_each (change, all) {
        if (change->new.mode || is_below_any(change->path, &moved))
            continue;
        const char *directory = git_directory_of_object(change, arena);
        if (directory &&
            (renames_include(renames, change) || has_moved_head(all, renames, directory)))
            vector_push(arena, &moved, directory);
    }
    return moved;
}

/* A new object changes nothing that is there. A new reference can: it overrides a packed one. */
static bool is_harmless_addition(const struct change *change)
{
    auto_arena arena = {0};
    return !change->old.mode &&
           (S_ISDIR(change->new.mode) || git_directory_of_object(change, &arena));
}

/* Returns whether the change would remove or replace something whose new name stays kept. */
static bool must_hold_back(const struct changes *all, const struct renames *renames,
                           const struct strings *moved, const struct change *change, bool named)
{
    if (is_below_any(change->path, moved)) {
        /* The objects are of little use without the references, so all that was there stays. */
        if (!named && change_kind(change) && !is_harmless_addition(change))
            return true;
    } else if (is_in_surviving_git_directory(all, change)) {
        return false;
    }
    return ((!named || !change->new.mode) && renames_include(renames, change)) ||
           (!named && renames_may_include(renames, change));
}

/* Holds back the changes that would remove the only copy of a renamed file. Returns whether there
 * were any: their own new bytes then stay unapplied too, so the caller must check again. An edited
 * file that the user has named is applied, even if the run's backup of it is not. */
static bool hold_back_renamed(const struct choice *choice, struct apply_state *apply)
{
    auto_arena arena = {0};
    struct renames renames = renames_gather(choice->project, choice->wanted, &arena);
    struct strings moved = find_moved_git_directories(choice->all, &renames, &arena);
    size_t before = apply->held_back.count;
    for_each (change, choice->all) {
        bool *wanted = &choice->wanted[change - choice->all->items];
        bool named = strings_contain(&apply->paths, change->path);
        if (*wanted && must_hold_back(choice->all, &renames, &moved, change, named)) {
            *wanted = false;
            vector_push(choice->project->kept->arena, &apply->held_back, *change);
        }
    }
    return apply->held_back.count > before;
}

bool *apply_choose(const struct project *project, struct apply_state *apply)
{
    struct arena *arena = project->kept->arena;
    const struct changes *all = &project->kept->changes;
    struct choice choice = {project, all, arena_alloc(arena, all->count + 1),
                            arena_alloc(arena, (all->count + 1) * sizeof(size_t))};
    for (size_t i = all->count; i-- > 0;) {
        const struct change *change = &all->items[i];
        const struct change *parent = changes_find_parent(all, change);
        bool asked = choice.wanted[i] || change_is_among(change, &apply->paths);
        bool guarded = change->guard && change_kind(change) && !apply->include_guarded;
        bool held_back = change->held_back && !strings_contain(&apply->paths, change->path);
        choice.wanted[i] = asked && !guarded && !held_back;
        choice.parents[i] = parent ? (size_t)(parent - all->items) : all->count;
        if (asked && !choice.wanted[i])
            vector_push(arena, guarded ? &apply->guarded : &apply->held_back, *change);
        /* A directory is wanted if anything in it is. */
        if (parent && S_ISDIR(parent->new.mode))
            choice.wanted[choice.parents[i]] |= choice.wanted[i];
    }
    worktrees_hold_back(project, choice.wanted, apply);
    do
        reconcile_directories(&choice);
    while (hold_back_renamed(&choice, apply));
    changes_sort(&apply->guarded);
    changes_sort(&apply->held_back);
    return choice.wanted;
}
