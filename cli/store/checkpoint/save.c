/* Compares a live sandbox's files with its last checkpoint, and works out the next. */
#include "cli/store/checkpoint/save.h"
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/checkpoint/file_clock.h"

#include <stdio.h>
#include <unistd.h>

enum { MOST_TRIES = 4 };

#define RETRY_PAUSE (20 * MILLISECOND)
#define COUNT_PATIENCE (2 * SECOND)

static struct first_write first_write_of(const struct live_step *live, enum root root,
                                         const char *relative)
{
    return checkpoints_first_write(((const struct save *)live)->checkpoints, root, relative);
}

static bool is_quiet(const struct checkpoints *checkpoints, const struct live_view *view)
{
    return view->empty && checkpoints->jobs.count == 0 &&
           checkpoints->shared->last_command_ns == checkpoints->last_command_ns;
}

static void release_provisional(struct changes *changes)
{
    for_each (change, changes) {
        change->held_back &= !change->provisional;
        change->provisional = false;
    }
}

/* A deletion that is not kept is looked at, and reported, by every save. */
static void reopen_undone(struct save *save)
{
    struct changes undone = {0};
    for_each (own, &save->step.own)
        if (own->reverted)
            vector_push(save->arena, &undone, {own->path, .new.mode = S_IFREG});
    if (undone.count > 0)
        save->live.seen = changes_overlay(&save->live.seen, &undone, save->arena);
}

/* The rest of the sandbox is searched only if something could have been moved there. */
static void hold_back_deletions(struct save *save, bool always_search)
{
    struct step *step = &save->step;
    bool removes = false;
    for_each (own, &step->own)
        removes |= S_ISREG(own->old.mode) && !S_ISREG(own->new.mode);
    if (removes || always_search)
        step_note_other_writes(step, save->view->fs);
    release_provisional(&step->kept.changes);
    step_hold_back_deletions(step);
    reopen_undone(save);
    for_each (own, &step->own) {
        struct change *change = changes_find(&step->kept.changes, own->path);
        if (save->live.disturbed && change && !change->held_back && S_ISREG(own->old.mode) &&
            !S_ISREG(own->new.mode))
            change->held_back = change->provisional = true;
    }
}

static bool compare(struct save *save, struct save_options options, struct error *error)
{
    const struct checkpoints *checkpoints = save->checkpoints;
    struct live_step *live = &save->live;
    live->first_write = first_write_of;
    live->store = pool_store;
    live->began_ns = file_clock_now(checkpoints->clock);
    live->last_known_command_ns = checkpoints->last_command_ns;
    live->last_command_ns = &checkpoints->shared->last_command_ns;
    live->oldest_command_ns = checkpoints_oldest_command(checkpoints);
    live->thorough = options.thorough;
    live->followed = options.followed;
    if (!step_compare(&save->step, save->view->fs, error))
        return false;
    for_each (change, &save->step.kept.changes)
        if (change->reverted && change->stale)
            checkpoints->shared->follows_later = true;
    changes_sort(&live->seen);
    save->state.jobs = checkpoints->jobs_counted;
    save->state.quiet = is_quiet(checkpoints, save->view);
    live->disturbed &= !save->state.quiet;
    return true;
}

/* Returns whether an entry says anything that the sealed steps do not. Only they can have removed a
 * directory that the entry makes again. */
static bool differs_from_sealed(struct save *save, struct change *change)
{
    const struct side *new = &change->new;
    struct change lower;
    bool has_lower = chain_find(&save->sealed, change->path, &lower);
    if (change->restarted_ns != (has_lower ? lower.restarted_ns : 0))
        return true;
    change->remade = has_lower && S_ISDIR(new->mode) && (lower.remade || !S_ISDIR(lower.new.mode));
    if (!has_lower)
        return change_kind(change) || (S_ISREG(new->mode) && change_is_git_index(change));
    if (S_ISDIR(new->mode) && S_ISDIR(lower.new.mode) && !change_kind(&lower))
        return change_kind(change) != NULL;
    return lower.provisional || new->mode != lower.new.mode ||
           (S_ISLNK(new->mode) && !text_equal(new->link, lower.new.link)) ||
           (S_ISREG(new->mode) && !side_is_same_version(new, &lower.new));
}

static struct changes without_needless(struct save *save, struct changes all)
{
    size_t first = all.count;
    for (size_t i = all.count; i-- > 0;)
        if (differs_from_sealed(save, &all.items[i]) ||
            (first < all.count && path_below(all.items[first].path, all.items[i].path)))
            all.items[--first] = all.items[i];
    return (struct changes){all.items + first, all.count - first};
}

bool save_load_entries(struct save *save, struct error *error)
{
    struct arena *arena = save->arena;
    struct chain *whole = &save->whole;
    struct changes sum;
    if (save->loaded)
        return true;
    const size_t top = save->sealed.count + (save->bulk.name != NULL);
    struct changes bulk = chain_add_up(whole, save->sealed.count, top, arena);
    struct changes recent = chain_add_up(whole, top, whole->count, arena);
    if (save->state.has_provisional && !save->live.disturbed) {
        release_provisional(&bulk);
        release_provisional(&recent);
        save->bulk_is_outdated = bulk.count > 0;
    }
    recent = changes_overlay(&recent, &save->step.kept.changes, arena);
    save->entries = without_needless(save, changes_overlay(&bulk, &recent, arena));
    for_each (change, &bulk)
        save->bulk_is_outdated |= !changes_find(&save->entries, change->path);
    for_each (change, &save->entries)
        if (changes_find(&recent, change->path))
            vector_push(arena, &save->recent, *change);
    save->state.applied_ns = chain_last_applied(&save->sealed);
    if (whole->damaged || save->sealed.damaged)
        return kept_refuse_damaged(whole->kept, error);
    if (!chain_sum_with(&save->sealed, &save->entries, arena, &sum, error))
        return false;
    save->tally = changes_tally(&sum);
    save->state.changes = tally_total(&save->tally);
    return save->loaded = true;
}

static bool is_same_baseline(const struct changes *then, const struct changes *now)
{
    for (size_t i = 0; then->count == now->count && i < now->count; i++) {
        const struct change *a = &then->items[i];
        const struct change *b = &now->items[i];
        if (a->new.changed_ns != b->new.changed_ns || a->new.inode != b->new.inode ||
            a->new.mode != b->new.mode || !text_equal(a->path, b->path))
            return false;
    }
    return then->count == now->count;
}

static bool is_outdated(const struct save *save)
{
    return save->step.kept.changes.count > 0 ||
           save->state.applied_ns != chain_last_applied(&save->sealed) ||
           (save->state.has_provisional && !save->live.disturbed);
}

static bool store(struct save *save, bool wanted, struct error *error)
{
    struct shared_saves *shared = save->checkpoints->shared;
    if (is_outdated(save) || (!save->checkpoint.name && wanted)) {
        step_classify_guards(&save->step, save->view->fs);
        return pool_finish(save, error) && save_load_entries(save, error) &&
               save_publish(save, error);
    }
    if (shared->has_leftovers && !wanted && save_load_entries(save, error))
        pool_collect(save);
    if (is_same_baseline(&save->step.baseline, &save->live.seen)) {
        shared->states[shared->current].quiet = false;
        shared->states[shared->current].jobs = save->state.jobs;
        shared->states[shared->current].quiet = save->state.quiet;
        return true;
    }
    if (!save_prepare_state(save, error))
        return false;
    save_commit_state(save);
    return true;
}

/* A file that was too large may fit once the deletions of the same save have been counted. */
static bool is_worth_repeating(const struct save *save)
{
    return save->live.disturbed || save->torn ||
           (save->step.left_out.count > 0 && save->step.own.count > 0);
}

bool save_make(struct save *save, const struct checkpoints *checkpoints,
               const struct live_view *view, struct save_options options, struct result *result,
               struct error *error)
{
    const bool thorough = options.thorough;
    for (int tries = 1;; tries++) {
        const uint64_t first_blob = checkpoints->shared->blobs + 1;
        result->notices.count = 0;
        bool made =
            save_open(save, checkpoints, view, result, error) && compare(save, options, error);
        if (made)
            hold_back_deletions(save, thorough);
        if (!made || !store(save, options.wanted, error)) {
            pool_roll_back(save, first_blob);
            return false;
        }
        if (!thorough || tries == MOST_TRIES || !is_worth_repeating(save))
            return true;
        save_close(save);
        usleep(RETRY_PAUSE);
    }
}

bool saves_note_outcome(const struct checkpoints *checkpoints, bool succeeded,
                        const struct error *error)
{
    struct shared_saves *shared = checkpoints->shared;
    snprintf(shared->failure, sizeof shared->failure, "%.500s", succeeded ? "" : error->message);
    return succeeded;
}

/* Returns whether no job has begun or ended since the last save, and nothing has been applied. */
static bool is_current(const struct checkpoints *checkpoints, const struct saved *state)
{
    auto_arena arena = {0};
    auto_fd runs = *state->parent ? kept_store(&arena, "runs", &(struct error){0}) : -1;
    struct kept parent = runs < 0 ? (struct kept){0} : kept_read(&arena, runs, state->parent);
    auto_fd directory = -1;
    if (runs >= 0 && kept_lock(&parent, runs))
        directory = parent.directory;
    return state->jobs >= checkpoints->jobs_counted &&
           state->applied_ns == (directory < 0 ? 0 : kept_last_applied(&parent));
}

bool checkpoints_save(const struct checkpoints *checkpoints, const struct live_view *view,
                      bool thorough, struct step *step, struct error *error)
{
    const struct shared_saves *shared = checkpoints->shared;
    struct result result = {0};
    auto_fd lock = saves_lock(checkpoints, NEVER, error);
    auto_save save = {0};
    if (lock < 0)
        return saves_note_outcome(checkpoints, false, error);
    const struct saved *state = &shared->states[shared->current];
    bool saved =
        (!thorough && !shared->pending && state->quiet &&
         (step ? *state->checkpoint : !shared->has_leftovers) && is_current(checkpoints, state)) ||
        save_make(&save, checkpoints, view, (struct save_options){thorough, step != NULL}, &result,
                  error);
    if (step) {
        step->kept.arena = view->fs->plan->arena;
        step->kept.name =
            text_format(step->kept.arena, "%s", shared->states[shared->current].checkpoint);
        step->left_out = save.step.left_out;
    }
    return saves_note_outcome(checkpoints, saved, error);
}

uint64_t checkpoints_count(const struct checkpoints *checkpoints, const struct live_view *view)
{
    const struct shared_saves *shared = checkpoints->shared;
    const struct saved state = shared->states[shared->current];
    struct result result = {0};
    struct error error;
    auto_fd lock =
        is_current(checkpoints, &state) ? -1 : saves_lock(checkpoints, COUNT_PATIENCE, &error);
    auto_save save = {0};
    if (lock < 0 || !save_open(&save, checkpoints, view, &result, &error))
        return state.changes;
    save.only_counts = true;
    return compare(&save, (struct save_options){0}, &error) && save_load_entries(&save, &error)
               ? save.state.changes
               : state.changes;
}
