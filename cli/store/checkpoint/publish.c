/* Stores a save's entries as the sandbox's new checkpoint. */
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "backends/base/tree.h"
#include "cli/store/checkpoint/save.h"

#include <sys/param.h>
#include <time.h>

/* The recent entries are written by every save, and so they are moved to the bulk when there are
 * more than this many, and more than this part of all. */
enum { MOST_RECENT = 256, RECENT_PART = 8 };

struct step save_new_step(struct save *save, struct chain *below, enum kept_role role)
{
    struct step step = {.kept = save->checkpoints->first->kept,
                        .chain = below,
                        .result = save->step.result,
                        .live = &save->live};
    step.kept.role = role;
    step.kept.status = "killed";
    step.kept.tally = save->tally;
    return step;
}

int64_t save_next_order(const struct save *save)
{
    const struct saved *state = &save->state;
    const char *const names[] = {state->parent, state->pool, state->bulk, state->checkpoint};
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t order = nanoseconds_of(now);
    for_each_in (name, names)
        order = MAX(order, kept_order(*name) + 1);
    return order;
}

bool save_publish_index(struct step *step, int64_t order, struct error *error)
{
    struct kept *kept = &step->kept;
    const char *name;
    auto_fd drafts = kept_store(kept->arena, "drafts", error);
    if (drafts < 0)
        return false;
    if ((kept->directory = store_draft_directory(kept->arena, drafts, &name)) < 0)
        return fail_errno(error, "cannot record them");
    kept->layer.state = kept->changes.count > 0 ? LAYER_UNBUILT : LAYER_NONE;
    if (step_publish(step, drafts, name, order, error))
        return true;
    tree_remove(drafts, name);
    fd_close(&kept->directory);
    return false;
}

static void replace_run(struct kept *run, char name[RUN_NAME_SIZE], const struct kept *next)
{
    if (run->name)
        fd_close(&run->directory);
    *run = next ? *next : (struct kept){.directory = -1};
    save_name_run(name, run->name);
}

/* Returns the sealed steps, and the pool and the bulk on top of them. */
static struct chain chain_below_checkpoint(struct save *save)
{
    struct chain chain = {save->bulk.name   ? &save->bulk
                          : save->pool.name ? &save->pool
                                            : save->sealed.kept};
    for_each (layer, &save->sealed)
        vector_push(save->arena, &chain, {layer->path, layer->summary, -1});
    if (save->bulk.name)
        vector_push(save->arena, &chain, {save->bulk.name, save->bulk.layer, -1});
    return chain;
}

static bool renew_bulk(struct save *save, struct error *error)
{
    replace_run(&save->bulk, save->state.bulk, NULL);
    save->recent = save->entries;
    if (save->entries.count <= MOST_RECENT)
        return true;
    struct chain below = chain_below_checkpoint(save);
    struct step step = save_new_step(save, &below, ROLE_CHECKPOINT);
    step.kept.forgotten = true;
    step.kept.changes = save->entries;
    if (!save_publish_index(&step, save_next_order(save), error))
        return false;
    replace_run(&save->bulk, save->state.bulk, &step.kept);
    save->recent = (struct changes){0};
    return true;
}

static void assign_to_pool(const struct save *save, struct changes *changes)
{
    for_each (change, changes) {
        change->old.run = change->old.run ? change->old.run : save->pool.name;
        change->new.run = change->new.run ? change->new.run : save->pool.name;
    }
}

static bool continues_listed_run(const struct save *save)
{
    struct strings names = kept_earlier_names(&save->parent, save->runs);
    vector_push(save->arena, &names, save->parent.name);
    for_each (name, &names) {
        struct kept kept = kept_read(save->arena, save->runs, *name);
        if (!kept.forgotten && !kept.running)
            return true;
    }
    return false;
}

/* A sandbox that has undone all the changes of a kept run has changed something too. */
static bool is_worth_keeping(struct save *save)
{
    bool changed = save->sealed.count > save->checkpoints->base->chain.count;
    for_each (change, &save->entries)
        changed = changed || change_kind(change) ||
                  (!S_ISDIR(change->new.mode) &&
                   chain_find(&save->sealed, change->path, &(struct change){0}));
    return changed &&
           (save->state.changes > 0 || (save->parent.name && continues_listed_run(save)));
}

bool save_publish(struct save *save, struct error *error)
{
    struct saved *state = &save->state;
    const size_t count = save->entries.count;
    if (count > 0 && !pool_require(save, error))
        return false;
    assign_to_pool(save, &save->entries);
    assign_to_pool(save, &save->recent);
    if ((save->bulk_is_outdated || save->recent.count > MAX(MOST_RECENT, count / RECENT_PART)) &&
        !renew_bulk(save, error))
        return false;
    if (count == 0)
        replace_run(&save->pool, state->pool, NULL);
    state->worth_keeping = is_worth_keeping(save);
    state->has_provisional = false;
    state->pool_bytes = 0;
    for_each (change, &save->entries) {
        state->has_provisional |= change->provisional;
        state->pool_bytes += change->new.size;
    }
    struct chain below = chain_below_checkpoint(save);
    struct step step =
        save_new_step(save, &below, state->worth_keeping ? ROLE_CHECKPOINT : ROLE_EMPTY_CHECKPOINT);
    const int64_t order = save_next_order(save);
    step.kept.changes = save->recent;
    save_name_run(state->checkpoint, kept_name(save->arena, order, step.kept.id));
    if (!save_prepare_state(save, error) || !save_publish_index(&step, order, error))
        return false;
    save_commit_state(save);
    replace_run(&save->checkpoint, state->checkpoint, &step.kept);
    pool_collect(save);
    return true;
}
