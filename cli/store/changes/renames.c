/* Finds a file's new name by its inode, its bytes, or the first and last of them. */
#include "cli/store/changes/renames.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/stage.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum { MOST_COMPARED = 8, MOST_GUARDED = 256, END_SIZE = 1024, FEWEST_SHARED = 8 };

struct file_ends {
    const char *path;
    size_t size; /* of each */
    char head[END_SIZE], tail[END_SIZE];
};

static struct file_ends read_ends(const char *path, int file, uint64_t size)
{
    struct file_ends ends = {path, MIN(size, END_SIZE)};
    if (pread(file, ends.head, ends.size, 0) < 0 ||
        pread(file, ends.tail, ends.size, (off_t)(size - ends.size)) < 0)
        ends.size = 0;
    return ends;
}

static bool are_alike(const struct file_ends *old, const struct file_ends *new)
{
    size_t most = MIN(old->size, new->size);
    size_t head = 0;
    size_t tail = 0;
    while (head < most && old->head[head] == new->head[head])
        head++;
    while (tail < most && old->tail[old->size - 1 - tail] == new->tail[new->size - 1 - tail])
        tail++;
    return text_equal(path_name(old->path), path_name(new->path)) ||
           (most > 0 && head + tail >= MAX(old->size / 2, MIN(old->size, FEWEST_SHARED)));
}

static int by_size(const void *a, const void *b)
{
    return side_order(&((const struct change *)a)->new, &((const struct change *)b)->new);
}

static int by_origin(const void *a, const void *b)
{
    uint64_t first = stage_host_inode(((const struct change *)a)->new.inode);
    uint64_t second = stage_host_inode(((const struct change *)b)->new.inode);
    return (first > second) - (first < second);
}

struct renames renames_gather(const struct project *project, const bool *wanted,
                              struct arena *arena)
{
    const struct changes *all = &project->kept->changes;
    struct renames renames = {project};
    for_each (change, all) {
        if (wanted[change - all->items] || !S_ISREG(change->new.mode))
            continue;
        vector_push(arena, &renames.by_size, *change);
        vector_push(arena, &renames.by_origin, *change);
        auto_fd file = change->guard && renames.guarded.count < MOST_GUARDED
                           ? kept_open_bytes(project->kept, change, &change->new)
                           : -1;
        if (file >= 0)
            vector_push(arena, &renames.guarded, read_ends(change->path, file, change->new.size));
    }
    if (renames.by_size.count > 0) {
        qsort(renames.by_size.items, renames.by_size.count, sizeof *all->items, by_size);
        qsort(renames.by_origin.items, renames.by_origin.count, sizeof *all->items, by_origin);
    }
    return renames;
}

static int open_old(const struct renames *renames, const struct change *change)
{
    auto_fd parent = project_open_parent(renames->project, change->path);
    return project_open_file(parent, path_name(change->path));
}

/* A renamed file keeps its time, so the likeliest are those around the place where it would sort.
 */
static bool has_same_bytes(const struct renames *renames, const struct change *change)
{
    const struct changes *files = &renames->by_size;
    size_t low = 0;
    for (size_t high = files->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (side_order(&files->items[middle].new, &change->old) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t i = low - MIN(low, MOST_COMPARED / 2);
         i < MIN(files->count, low + MOST_COMPARED / 2); i++) {
        const struct change *file = &files->items[i];
        if (file->new.size != change->old.size)
            continue;
        auto_fd old = open_old(renames, change);
        auto_fd new = kept_open_bytes(renames->project->kept, file, &file->new);
        if (old < 0 ? file->new.modified_ns == change->old.modified_ns : same_bytes(old, new))
            return true;
    }
    return false;
}

bool renames_may_include(const struct renames *renames, const struct change *change)
{
    auto_fd old = renames->guarded.count > 0 && !change->new.mode && change->old.size > 0
                      ? open_old(renames, change)
                      : -1;
    if (old < 0)
        return false;
    struct file_ends ends = read_ends(change->path, old, change->old.size);
    for_each (guarded, &renames->guarded)
        if (are_alike(&ends, guarded))
            return true;
    return false;
}

bool renames_include(const struct renames *renames, const struct change *change)
{
    return renames->by_size.count > 0 && S_ISREG(change->old.mode) && change->old.size > 0 &&
           (bsearch(&(struct change){.new = change->old}, renames->by_origin.items,
                    renames->by_origin.count, sizeof *change, by_origin) ||
            has_same_bytes(renames, change));
}
