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

/* Returns whether it has held any back, whose own new bytes then stay unapplied too. Whoever names
 * an edited file wants the edit, even without a backup that the run has made of it. */
static bool hold_renamed(const struct choice *choice, struct application *application)
{
    auto_arena arena = {0};
    struct renames renames = renames_gather(choice->project, choice->wanted, &arena);
    size_t before = application->held.count;
    for_each (change, choice->all) {
        bool *wanted = &choice->wanted[change - choice->all->items];
        bool named = strings_contain(&application->paths, change->path);
        if (*wanted && !is_in_lasting_repository(choice->all, change) &&
            (((!named || !change->new.mode) && renames_include(&renames, change)) ||
             (!named && renames_may_include(&renames, change)))) {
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
