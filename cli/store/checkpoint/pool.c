/* The pool has the bytes of a sandbox's checkpoints, as numbered files. Each version is stored
 * once, and removed when no checkpoint has it any more. */
#include "backends/base/fd.h"
#include "backends/base/units.h"
#include "cli/store/checkpoint/save.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

bool pool_require(struct save *save, struct error *error)
{
    if (save->pool.name)
        return true;
    struct step step = save_new_step(save, &save->sealed, ROLE_CHECKPOINT);
    step.kept.forgotten = true;
    if (!save_publish_index(&step, save_next_order(save), error))
        return false;
    save->pool = step.kept;
    save_name_run(save->state.pool, step.kept.name);
    return true;
}

/* A file that is growing is read only as far as it went when it was compared. */
struct limited_file {
    int file;
    uint64_t done, size;
};

static ssize_t read_limited(void *source, void *into, size_t size)
{
    struct limited_file *limited = source;
    ssize_t got =
        pread(limited->file, into, MIN(size, limited->size - limited->done), (off_t)limited->done);
    limited->done += got > 0 ? (uint64_t)got : 0;
    return got;
}

/* Makes the change a copy of the sealed steps' entry, if the file is back to what they have. */
static bool is_as_sealed(struct save *save, struct change *change, int file)
{
    struct change lower;
    if (!chain_find(&save->sealed, change->path, &lower) ||
        lower.restarted_ns != change->restarted_ns || lower.new.mode != change->new.mode ||
        lower.new.size != change->new.size)
        return false;
    auto_fd bytes = kept_open_bytes(save->sealed.kept, &lower, &lower.new);
    if (!same_bytes(bytes, file))
        return false;
    change->new = lower.new;
    change->reverted = lower.reverted;
    return true;
}

static bool is_as_on_host(struct save *save, const struct change *change)
{
    return change->reverted && !change->restarted_ns && !change_is_git_index(change) &&
           !chain_find(&save->sealed, change->path, &(struct change){0});
}

bool pool_store(struct live_step *live, struct change *change, int file, struct error *error)
{
    auto_arena arena = {0};
    struct save *save = (struct save *)live;
    struct limited_file source = {file, .size = change->new.size};
    struct stat after;
    if (is_as_on_host(save, change) || is_as_sealed(save, change, file) || save->only_counts)
        return true;
    if (!pool_require(save, error))
        return false;
    change->new.blob = ++save->checkpoints->shared->blobs;
    auto_fd copy = openat(save->pool.directory, units_count(&arena, change->new.blob),
                          O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0 || !item_copy(&(struct item){.read = read_limited, .source = &source}, copy) ||
        (++save->stored <= MOST_FLUSHED && fsync(copy) < 0))
        return fail_errno(error, "cannot write %s", change->path);
    save->torn |= fstat(file, &after) < 0 || nanoseconds_of(after.st_ctim) > change->new.changed_ns;
    change->new.size = source.done;
    return true;
}

bool pool_finish(struct save *save, struct error *error)
{
    uint64_t *blobs = &save->checkpoints->shared->blobs;
    struct step needing = save->step;
    struct changes *changes = &needing.kept.changes;
    *changes = (struct changes){0};
    for_each (change, &save->step.kept.changes)
        if (S_ISREG(change->old.mode) && !change->old.blob && change->new.blob && !change->new.run)
            vector_push(save->arena, changes, *change);
    if (changes->count > 0)
        step_keep_old_bytes(&needing, save->pool.directory, blobs);
    for_each (change, changes)
        changes_find(&save->step.kept.changes, change->path)->old = change->old;
    return save->stored <= MOST_FLUSHED || syncfs(save->pool.directory) == 0 ||
           fail_errno(error, "cannot flush the changes");
}

void pool_roll_back(const struct save *save, uint64_t first_blob)
{
    const struct shared_saves *shared = save->checkpoints->shared;
    /* Once the checkpoint is in the store, it needs them. */
    if (!save->pool.name || (shared->pending && entry_exists(save->runs, save->state.checkpoint)))
        return;
    for (uint64_t blob = first_blob; blob <= shared->blobs; blob++) {
        auto_arena arena = {0};
        unlinkat(save->pool.directory, units_count(&arena, blob), 0);
    }
}

struct numbers {
    VECTOR_OF(uint64_t);
};

static int by_number(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void add_blobs(const struct save *save, const struct changes *changes, struct numbers *used)
{
    for_each (change, changes) {
        const struct side *const sides[] = {&change->old, &change->new};
        for_each_in (side, sides)
            if ((*side)->blob && text_equal((*side)->run, save->pool.name))
                vector_push(save->arena, used, (*side)->blob);
    }
}

static void add_blobs_of_run(const struct save *save, const char *name, struct numbers *used)
{
    struct index index;
    if (!index_open(&index, save->runs, entry_path(save->arena, name, "changes"), name))
        return;
    struct changes changes = index_read_all(&index, save->arena);
    index_close(&index);
    add_blobs(save, &changes, used);
}

/* Returns the names of the sandbox's runs that its current checkpoint does not use. */
static struct strings earlier_checkpoints(const struct save *save)
{
    const struct saved *state = &save->state;
    struct strings names = kept_names(save->arena, save->runs);
    struct strings earlier = {0};
    for_each (name, &names)
        if (text_equal(kept_id_in(*name), save->step.kept.id) && !text_equal(*name, state->pool) &&
            !text_equal(*name, state->bulk) && !text_equal(*name, state->checkpoint))
            vector_push(save->arena, &earlier, *name);
    return earlier;
}

/* An earlier checkpoint stays in the store while somebody reads it. */
static void remove_unused_blobs(const struct save *save, struct strings still_read)
{
    struct numbers used = {0};
    if (still_read.count > 0 && *save->state.bulk)
        vector_push(save->arena, &still_read, save->state.bulk);
    for_each (name, &still_read)
        add_blobs_of_run(save, *name, &used);
    add_blobs(save, &save->entries, &used);
    vector_push(save->arena, &used, 0);
    qsort(used.items, used.count, sizeof *used.items, by_number);
    auto_dir dir = dir_open(save->pool.directory, ".");
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        uint64_t blob = strtoull(entry->d_name, NULL, 10);
        if (!bsearch(&blob, used.items, used.count, sizeof blob, by_number))
            unlinkat(save->pool.directory, entry->d_name, 0);
    }
}

void pool_collect(struct save *save)
{
    struct error unused;
    auto_fd runs = kept_lock_store(save->arena, &unused);
    struct strings earlier = earlier_checkpoints(save);
    if (runs < 0)
        return;
    for_each (name, &earlier)
        kept_forget(save->arena, runs, *name, &(struct strings){0}, &unused);
    if (earlier.count > 0)
        kept_remove_unused(save->arena, runs);
    fd_close(&runs);
    struct strings still_read = earlier_checkpoints(save);
    save->checkpoints->shared->has_leftovers = still_read.count > 0;
    if (save->pool.name)
        remove_unused_blobs(save, still_read);
}
