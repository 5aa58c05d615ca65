/* Finds a file's new name by its inode, its bytes, or its lines. */
#include "cli/store/changes/renames.h"

#include "backends/api/sandbox_fs.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum { MOST_COMPARED = 8, SAMPLE_SIZE = 4096, MOST_HASHES = 1 << 20 };

/* FNV-1a. */
static uint64_t hash_of(const char *bytes, size_t length)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)bytes[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* The NUL is hashed too, so that a name never matches a line. */
static uint64_t hash_of_name(const char *path)
{
    return hash_of(path_name(path), strlen(path_name(path)) + 1);
}

struct sample {
    char bytes[SAMPLE_SIZE];
    size_t size, at;
};

static void sample_read(struct sample *sample, int file)
{
    ssize_t got = file < 0 ? 0 : pread(file, sample->bytes, sizeof sample->bytes, 0);
    sample->size = got < 0 ? 0 : (size_t)got;
    sample->at = 0;
}

/* Returns the length of the next line, or 0 at the end. A comma also ends a line, so that one-line
 * formats such as JSON can be compared. */
static size_t sample_next_line(struct sample *sample, uint64_t *hash)
{
    const char *line = sample->bytes + sample->at;
    size_t length = 0;
    for (bool ended = false; !ended && sample->at + length < sample->size; length++)
        ended = line[length] == '\n' || line[length] == ',';
    *hash = hash_of(line, length);
    sample->at += length;
    return length;
}

static int by_value(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void add_hashes(struct renames *renames, const struct change *change, struct arena *arena)
{
    struct sample sample;
    auto_fd file = kept_open_bytes(renames->project->kept, change, &change->new);
    sample_read(&sample, file);
    for (uint64_t hash; sample_next_line(&sample, &hash);)
        vector_push(arena, &renames->hashes, hash);
    if (change->guard && !change->old.mode)
        vector_push(arena, &renames->hashes, hash_of_name(change->path));
}

static bool has_hash(const struct renames *renames, uint64_t hash)
{
    return bsearch(&hash, renames->hashes.items, renames->hashes.count, sizeof hash, by_value);
}

static int by_size(const void *a, const void *b)
{
    return side_order(&((const struct change *)a)->new, &((const struct change *)b)->new);
}

static int by_origin(const void *a, const void *b)
{
    uint64_t first = sandbox_fs_host_inode(((const struct change *)a)->new.inode);
    uint64_t second = sandbox_fs_host_inode(((const struct change *)b)->new.inode);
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
        if (change->guard || (!change->old.mode && renames.hashes.count < MOST_HASHES))
            add_hashes(&renames, change, arena);
    }
    if (renames.by_size.count > 0) {
        qsort(renames.by_size.items, renames.by_size.count, sizeof *all->items, by_size);
        qsort(renames.by_origin.items, renames.by_origin.count, sizeof *all->items, by_origin);
    }
    if (renames.hashes.count > 0)
        qsort(renames.hashes.items, renames.hashes.count, sizeof(uint64_t), by_value);
    return renames;
}

/* A renamed file keeps its size and mtime, so only its neighbours in that order are compared. */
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
        auto_fd old = project_read_file(renames->project, change->path);
        auto_fd new = kept_open_bytes(renames->project->kept, file, &file->new);
        if (old < 0 ? file->new.modified_ns == change->old.modified_ns : same_bytes(old, new))
            return true;
    }
    return false;
}

bool renames_may_include(const struct renames *renames, const struct change *change)
{
    struct sample sample;
    size_t shared = 0;
    uint64_t hash;
    if (renames->hashes.count == 0 || change->new.mode || change->old.size == 0)
        return false;
    auto_fd old = project_read_file(renames->project, change->path);
    sample_read(&sample, old);
    for (size_t length; (length = sample_next_line(&sample, &hash));)
        shared += has_hash(renames, hash) ? length : 0;
    return 2 * shared > sample.size || has_hash(renames, hash_of_name(change->path));
}

bool renames_include(const struct renames *renames, const struct change *change)
{
    return renames->by_size.count > 0 && S_ISREG(change->old.mode) && change->old.size > 0 &&
           (bsearch(&(struct change){.new = change->old}, renames->by_origin.items,
                    renames->by_origin.count, sizeof *change, by_origin) ||
            has_same_bytes(renames, change));
}
