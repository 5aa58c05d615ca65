/* Which of a run's changes an apply makes. */
#include "backends/base/path.h"
#include "cli/store/changes/apply.h"
#include "cli/store/changes/renames.h"

struct choice {
    const struct project *project;
    const struct changes *all;
    bool *wanted;
    size_t *parents; /* the place of each change's directory, or the count */
};

/* Nothing is made in a directory that is not, and none is removed while anything stays in it. */
static void follow_directories(const struct choice *choice)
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

/* git's files repeat each other, and half of its work would leave a branch behind. A git directory
 * that goes as a whole has been moved or removed like any other. */
static bool is_in_lasting_repository(const struct changes *all, const struct change *change)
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

/* Finds the git directories whose objects have moved into files that stay kept. The directory
 * itself may still be there, as after `mv repo elsewhere; git init repo`. */
static struct strings find_moved_git_directories(const struct changes *all,
                                                 const struct renames *renames, struct arena *arena)
{
    struct strings moved = {0};
    for_each (change, all) {
        if (change->new.mode || !change_is_in_git(change) || is_below_any(change->path, &moved))
            continue;
        /* An object is at objects/XX/NAME, and a pack at objects/pack/NAME. */
        const char *directory = path_parent(arena, change->path);
        const char *objects = path_parent(arena, directory);
        if (text_equal(path_name(objects), "objects") &&
            !text_equal(path_name(directory), "info") && renames_include(renames, change))
            vector_push(arena, &moved, path_parent(arena, objects));
    }
    return moved;
}

/* Returns whether the change would remove or replace something whose new name stays kept. */
static bool must_hold(const struct changes *all, const struct renames *renames,
                      const struct strings *moved, const struct change *change, bool named)
{
    if (is_below_any(change->path, moved)) {
        /* The objects are of little use without the references, so all that was there stays. */
        if (!named && change->old.mode && change_kind(change))
            return true;
    } else if (is_in_lasting_repository(all, change)) {
        return false;
    }
    return ((!named || !change->new.mode) && renames_include(renames, change)) ||
           (!named && renames_may_include(renames, change));
}

/* Returns whether it has held any back, whose own new bytes then stay unapplied too. Whoever names
 * an edited file wants the edit, even without a backup that the run has made of it. */
static bool hold_renamed(const struct choice *choice, struct application *application)
{
    auto_arena arena = {0};
    struct renames renames = renames_gather(choice->project, choice->wanted, &arena);
    struct strings moved = find_moved_git_directories(choice->all, &renames, &arena);
    size_t before = application->held.count;
    for_each (change, choice->all) {
        bool *wanted = &choice->wanted[change - choice->all->items];
        bool named = strings_contain(&application->paths, change->path);
        if (*wanted && must_hold(choice->all, &renames, &moved, change, named)) {
            *wanted = false;
            vector_push(choice->project->kept->arena, &application->held, *change);
        }
    }
    return application->held.count > before;
}

bool *apply_choose(const struct project *project, struct application *application)
{
    struct arena *arena = project->kept->arena;
    const struct changes *all = &project->kept->changes;
    struct choice choice = {project, all, arena_alloc(arena, all->count + 1),
                            arena_alloc(arena, (all->count + 1) * sizeof(size_t))};
    for (size_t i = all->count; i-- > 0;) {
        const struct change *change = &all->items[i];
        const struct change *parent = changes_find_parent(all, change);
        bool asked = choice.wanted[i] || change_is_among(change, &application->paths);
        bool guarded = change->guard && change_kind(change) && !application->include_guarded;
        bool held = change->held && !strings_contain(&application->paths, change->path);
        choice.wanted[i] = asked && !guarded && !held;
        choice.parents[i] = parent ? (size_t)(parent - all->items) : all->count;
        if (asked && !choice.wanted[i])
            vector_push(arena, guarded ? &application->guarded : &application->held, *change);
        /* A directory is made for what is wanted in it. */
        if (parent && S_ISDIR(parent->new.mode))
            choice.wanted[choice.parents[i]] |= choice.wanted[i];
    }
    do
        follow_directories(&choice);
    while (hold_renamed(&choice, application));
    changes_sort(&application->guarded);
    changes_sort(&application->held);
    return choice.wanted;
}
