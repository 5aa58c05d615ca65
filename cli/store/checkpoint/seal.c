/* Turns a checkpoint into an ordinary step, which can be mounted and applied. */
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/store.h"
#include "backends/base/tree.h"
#include "backends/base/units.h"
#include "cli/store/checkpoint/save.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* While a checkpoint is being read, the pool stays. A layer's links to its files would then show
 * in their link counts. */
static bool is_pool_being_read(struct save *save)
{
    struct strings names = kept_names(save->arena, save->runs);
    flock(save->checkpoint.directory, LOCK_UN);
    for_each (name, &names) {
        if (!text_equal(kept_id_in(*name), save->step.kept.id) ||
            text_equal(*name, save->state.pool) || text_equal(*name, save->state.bulk))
            continue;

        auto_fd directory = openat(save->runs, *name, O_RDONLY | O_CLOEXEC);
        if (flock(directory, LOCK_EX | LOCK_NB) < 0)
            return true;
    }
    return false;
}

/* Makes the entry refer to the draft instead of the pool. */
static bool leave_pool(const struct save *save, struct change *change, int draft, uint64_t *blobs)
{
    auto_arena arena = {0};
    struct side *old = &change->old;
    const char *pooled = units_count(&arena, old->blob);
    change->new.blob = change->new.run ? 0 : change->new.blob;
    change->new.run = NULL;
    if (!text_equal(old->run, save->pool.name))
        return true;
    old->run = NULL;
    return !old->blob || linkat(save->pool.directory, pooled, draft,
                                units_count(&arena, old->blob = ++*blobs), 0) == 0;
}

static bool write_layer(struct save *save, struct step *step, struct error *error)
{
    struct kept *kept = &step->kept;
    struct writer writer = {&save->pool, .flush = true, .takes_bytes = !is_pool_being_read(save)};
    uint64_t blobs = 0;
    if (kept->changes.count == 0)
        return true;
    if (!layer_write_trees(kept->directory, writer, &kept->changes, &kept->layer, error))
        return false;
    writer.flush = kept->changes.count <= MOST_FLUSHED;
    if (!step_keep_locked_bytes(step, &writer, kept->directory, &blobs))
        return fail_errno(error, "cannot write a file");
    for_each (change, &kept->changes)
        if (!leave_pool(save, change, kept->directory, &blobs))
            return fail_errno(error, "cannot keep the old text of %s", change->path);
    return layer_flush(kept->directory, &kept->changes, error);
}

/* The parent's own list of layers may have merged ones, which later forks then share. But a merge
 * after an apply has used up the record of that, which this step's entries still need. */
static struct chain *chain_to_build_on(struct save *save, struct chain *merged)
{
    return save->parent.name && save->state.applied_ns < save->step.kept.started_ns &&
                   chain_open(merged, &save->parent, &(struct error){0})
               ? merged
               : &save->sealed;
}

static bool store_step(struct save *save, struct step *step, struct error *error)
{
    struct kept *kept = &step->kept;
    auto_chain merged = {0};
    const char *name;
    auto_fd drafts = kept_store(save->arena, "drafts", error);
    if (drafts < 0)
        return false;
    if ((kept->directory = store_draft_directory(save->arena, drafts, &name)) < 0)
        return fail_errno(error, "cannot record them");
    kept->changes = changes_overlay(&(struct changes){0}, &save->entries, save->arena);
    step->chain = chain_to_build_on(save, &merged);
    bool stored = write_layer(save, step, error) &&
                  step_publish(step, drafts, name, save_next_order(save), error);
    step->chain = NULL;
    if (!stored)
        tree_remove(drafts, name);
    return stored;
}

/* Deletions that are held back for the time being stay in the checkpoint, so that a later save
 * releases them. */
static bool go_on_from(struct save *save, struct kept *sealed, struct error *error)
{
    struct changes *all = &sealed->changes;
    size_t first = all->count;
    for (size_t i = all->count; i-- > 0;) {
        struct change *change = &all->items[i];
        change->old.run =
            change->old.run ? text_format(save->arena, "%s", change->old.run) : sealed->name;
        if (change->provisional ||
            (first < all->count && path_below(all->items[first].path, change->path)))
            all->items[--first] = *change;
    }
    save->entries = save->recent = (struct changes){all->items + first, all->count - first};
    save->bulk_is_outdated = false;
    return save_continue_from(save, sealed, error) && save_publish(save, error);
}

/* An apply that has not finished is taken up again, if nothing has changed since. */
static bool can_apply_parent(const struct save *save)
{
    return save->entries.count == 0 && save->parent.running && !save->parent.forgotten &&
           save->parent.role == ROLE_APPLY;
}

static bool seal(struct save *save, enum kept_role role, const char *status, struct step *step,
                 struct error *error)
{
    const struct checkpoints *checkpoints = save->checkpoints;
    *step = save_new_step(save, NULL, role);
    step->left_out = save->step.left_out;
    step->kept.status = status;
    if (role == ROLE_APPLY && can_apply_parent(save)) {
        step->kept.name = save->parent.name;
        return true;
    }
    if (role == ROLE_APPLY && save->state.changes == 0) {
        step->kept.name = save->checkpoint.name;
        return true;
    }
    if (role == ROLE_RUN && !save->state.worth_keeping)
        return true;
    if (role != ROLE_RUN)
        step->kept.id = text_unique_id(save->arena);
    step->follows_latest =
        role == ROLE_RUN && checkpoints->first->follows_latest &&
        text_equal(save->state.parent,
                   checkpoints->base->kept.name ? checkpoints->base->kept.name : "");
    return store_step(save, step, error) &&
           (role == ROLE_RUN || go_on_from(save, &step->kept, error));
}

bool checkpoints_seal(const struct checkpoints *checkpoints, const struct live_view *view,
                      enum kept_role role, const char *status, struct step *step,
                      struct result *result, struct error *error)
{
    auto_fd lock = saves_lock(checkpoints, NEVER, error);
    auto_save save = {0};
    bool sealed = lock >= 0 &&
                  save_make(&save, checkpoints, view,
                            (struct save_options){true, role == ROLE_APPLY}, result, error) &&
                  save_load_entries(&save, error) && seal(&save, role, status, step, error);
    step->live = NULL;
    return saves_note_outcome(checkpoints, sealed, error);
}
