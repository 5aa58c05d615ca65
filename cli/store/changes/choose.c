/* Which of a run's changes an apply makes. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/stage.h"
#include "cli/store/changes/apply.h"

#include <stdlib.h>

/* Of the files of one size, so many are read to find one with the same bytes. */
enum { MOST_COMPARED = 8 };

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

static int by_size_and_time(const void *a, const void *b)
{
    const struct side *first = &((const struct change *)a)->new;
    const struct side *second = &((const struct change *)b)->new;
    return first->size != second->size ? (first->size > second->size) - (first->size < second->size)
                                       : (first->modified_ns > second->modified_ns) -
                                             (first->modified_ns < second->modified_ns);
}

static int by_inode(const void *a, const void *b)
{
    uint64_t first = stage_host_inode(((const struct change *)a)->new.inode);
    uint64_t second = stage_host_inode(((const struct change *)b)->new.inode);
    return (first > second) - (first < second);
}

/* The files that stay kept, in two orders. */
struct unapplied {
    struct changes by_size, by_inode;
};

/* A renamed file keeps its time, so the likeliest are those around the place where it would sort.
 */
static bool has_same_bytes(const struct choice *choice, const struct changes *files,
                           const struct change *change)
{
    size_t low = 0;
    for (size_t high = files->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (by_size_and_time(&files->items[middle], &(struct change){.new = change->old}) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t i = low > MOST_COMPARED / 2 ? low - MOST_COMPARED / 2 : 0;
         i < files->count && i < low + MOST_COMPARED / 2; i++) {
        const struct change *file = &files->items[i];
        if (file->new.size != change->old.size || text_equal(file->path, change->path))
            continue;
        auto_fd parent = project_open_parent(choice->project, change->path);
        auto_fd old = project_open_file(parent, path_name(change->path));
        auto_fd new = kept_open_bytes(choice->project->kept, file, &file->new);
        if (old < 0 ? file->new.modified_ns == change->old.modified_ns : same_bytes(old, new))
            return true;
    }
    return false;
}

static bool moves_to_unapplied(const struct choice *choice, const struct unapplied *files,
                               const struct change *change)
{
    return S_ISREG(change->old.mode) && change->old.size > 0 &&
           (bsearch(&(struct change){.new = change->old}, files->by_inode.items,
                    files->by_inode.count, sizeof *change, by_inode) ||
            has_same_bytes(choice, &files->by_size, change));
}

/* Returns whether it has held any back, whose own new bytes then stay unapplied too. */
static bool hold_renamed(const struct choice *choice, struct application *application)
{
    auto_arena arena = {0};
    struct unapplied files = {0};
    size_t before = application->held.count;
    for_each (change, choice->all) {
        if (!choice->wanted[change - choice->all->items] && S_ISREG(change->new.mode)) {
            vector_push(&arena, &files.by_size, *change);
            vector_push(&arena, &files.by_inode, *change);
        }
    }
    if (files.by_size.count == 0)
        return false;
    qsort(files.by_size.items, files.by_size.count, sizeof(struct change), by_size_and_time);
    qsort(files.by_inode.items, files.by_inode.count, sizeof(struct change), by_inode);
    for_each (change, choice->all) {
        bool *wanted = &choice->wanted[change - choice->all->items];
        if (*wanted && moves_to_unapplied(choice, &files, change)) {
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
