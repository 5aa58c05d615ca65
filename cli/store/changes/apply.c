/* Chooses the changes to apply, checks them all, makes them, and keeps the rest. */
#include "cli/store/changes/apply.h"

#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "backends/base/tree.h"
#include "cli/store/changes/chain.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Removes an attempt's staged files and resolves its displaced ones. Version 1 of the store wrote
 * no token, and staged each file in turn under the same name. */
static bool remove_temporaries(const struct attempt *attempt, const struct changes *changes,
                               struct error *error)
{
    for_each (change, changes) {
        auto_arena arena = {0};
        bool restored = false;
        auto_fd parent = project_open_parent(attempt->project, change->path);
        const char *staged = *attempt->token
                                 ? attempt_name(attempt, &arena, change, true)
                                 : text_format(&arena, ".bx-%s", attempt->project->kept->id);
        if (parent < 0 || faccessat(parent, ".", X_OK, 0) < 0)
            continue;
        if (!displaced_resolve(attempt, change, parent, &restored) ||
            (entry_exists(parent, staged) && !tree_remove(parent, staged)))
            return fail_errno(error, "cannot clear away what an apply left beside %s",
                              change->path);
    }
    return true;
}

bool apply_recover(const struct kept *kept, struct strings *notes, struct error *error)
{
    struct apply_state apply = {.notes = *notes};
    auto_project project = project_open(kept, &(struct error){0});
    struct attempt attempt = {&project, marker_read(kept).text, &apply};
    bool cleared = !attempt.token || remove_temporaries(&attempt, &kept->changes, error);
    *notes = apply.notes;
    return cleared;
}

static bool check_paths(const struct kept *kept, const struct strings *paths, struct error *error)
{
    for_each (path, paths) {
        bool matched = false;
        for_each (change, &kept->changes)
            matched |= change_is_among(change, &(struct strings){.items = path, .count = 1});
        if (!matched) {
            error_set(error, "the kept run %s has no change to %s", kept->id, **path ? *path : ".");
            return fail_advising(error, "`bx changes %s` lists the paths that it changed",
                                 kept->id);
        }
    }
    return true;
}

/* Returns the changes that are still to be made, and notes those that conflict. */
static struct changes find_pending(const struct project *project, const struct changes *changes,
                                   enum marker_kind marker, struct apply_state *apply)
{
    struct arena *arena = project->kept->arena;
    struct changes pending = {0};
    for_each (change, changes) {
        enum change_state state = change_state_on_host(project, change, marker);
        auto_fd parent = state == CHANGE_PENDING && S_ISREG(change->old.mode)
                             ? project_open_parent(project, change->path)
                             : -1;
        if (state != CHANGE_DONE)
            vector_push(arena,
                        state == CHANGE_CONFLICT                                 ? &apply->conflicts
                        : file_is_being_written(parent, path_name(change->path)) ? &apply->busy
                                                                                 : &pending,
                        *change);
    }
    return pending;
}

static bool has_conflicts(const struct apply_state *apply)
{
    return apply->conflicts.count + apply->busy.count > 0;
}

/* Staging can take long, so conflicts are checked again before anything is moved. Nothing is staged
 * inside a directory that is to be deleted, so staging cannot itself cause a conflict there. */
static bool stage_and_exchange(const struct attempt *attempt, struct error *error)
{
    struct changes staged = {0};
    if (!attempt_unlock(attempt, error) || !attempt_stage(attempt, &staged, error) ||
        (attempt->pending.count > MOST_FLUSHED && !attempt_flush(attempt, error)))
        return false;
    find_pending(attempt->project, &attempt->pending, MARKER_ATTEMPT, attempt->apply);
    return has_conflicts(attempt->apply) || attempt_exchange(attempt, &staged, error);
}

static bool write_project(const struct project *project, const struct changes *pending,
                          bool with_guarded, struct apply_state *apply, struct error *error)
{
    const struct kept *kept = project->kept;
    bool resuming = marker_read(kept).kind != MARKER_NONE;
    struct marker marker = marker_for_attempt(kept->arena, with_guarded);
    struct attempt attempt = {project, marker.text, apply, *pending};
    if (!marker_write(&marker, kept->directory))
        return fail_errno(error, "cannot mark the kept run as being applied");
    bool written = stage_and_exchange(&attempt, error);
    if (written && !has_conflicts(apply)) {
        written = attempt_set_modes(&attempt, true, error) && attempt_flush(&attempt, error);
    } else {
        struct error later;
        written &= remove_temporaries(&attempt, pending, written ? error : &later);
        attempt_set_modes(&attempt, false, &later);
        if (written && !resuming && !apply->unfinished)
            marker_remove(kept);
    }
    return written ||
           fail_advising(error, "nothing is lost; put that right and run `bx apply %s` again",
                         kept->id);
}

/* Returns the changes that stay kept. A directory that has been applied stays listed, as unchanged,
 * if any of them is in it. */
static struct changes remainder_of(const struct kept *kept, const bool *wanted)
{
    struct changes rest = {0};
    for_each (change, &kept->changes) {
        struct change left = *change;
        if (wanted[change - kept->changes.items] && !S_ISDIR(left.new.mode))
            continue;
        if (wanted[change - kept->changes.items])
            left = (struct change){left.path, left.new, left.new};
        vector_push(kept->arena, &rest, left);
    }
    changes_prune(&rest);
    return rest;
}

/* A stored run never changes, because other runs may be built on it. The remainder is therefore
 * stored as a new run with the same id, which refers to the old run's bytes. */
static bool store_remainder(const struct kept *kept, const struct changes *changes,
                            const struct marker *marker, int runs, struct error *error)
{
    struct kept rest = *kept;
    const char *name;
    rest.name = kept_name(kept->arena, kept_order(kept->name) + 1, kept->id);
    rest.from = kept->name;
    rest.bottom = kept_bottom(kept);
    rest.changes = *changes;
    auto_fd drafts = kept_store(kept->arena, "drafts", error);
    auto_fd draft = drafts < 0 ? -1 : store_draft_directory(kept->arena, drafts, &name);
    return (draft >= 0 && chain_start(&rest, draft) &&
            (marker->kind == MARKER_NONE || marker_write(marker, draft)) &&
            renameat(drafts, name, runs, rest.name) == 0) ||
           fail_errno(error, "the changes are applied, but the rest cannot be recorded");
}

static bool keep_remainder(struct kept *kept, int runs, const bool *wanted,
                           const struct marker *marker, struct apply_state *apply,
                           struct error *error)
{
    struct changes rest = remainder_of(kept, wanted);
    struct tally tally = changes_tally(&rest);
    apply->remaining = tally_total(&tally);
    if (apply->remaining > 0 && apply->applied.count == 0)
        return true;
    /* A running sandbox still has the rest. So must the runs that it continues, since it may yet be
     * discarded. */
    if (apply->remaining > 0 && kept->running && marker->kind == MARKER_NONE) {
        marker_remove(kept);
        return true;
    }
    /* The earlier steps are forgotten: applying one now could only undo a part of this apply. */
    if (!kept_forget_earlier(kept, runs, &apply->notes, error) ||
        (apply->remaining > 0 && !store_remainder(kept, &rest, marker, runs, error)))
        return false;
    marker_remove(kept);
    if (!kept_forget(kept->arena, runs, kept->name, &apply->notes, error))
        return false;
    fd_close(&kept->directory);
    kept_remove_unused(kept->arena, runs);
    return true;
}

/* Returns the id of another run that shares layers with this one and has an unfinished apply, or
 * NULL. What that apply has written so far is not recorded, so nothing can be applied on top of
 * it. */
static const char *find_unfinished_relative(const struct kept *kept, int runs)
{
    struct strings names = kept_names(kept->arena, runs);
    for_each (name, &names) {
        enum marker_kind marker = marker_read_named(kept->arena, runs, *name).kind;
        if (marker != MARKER_ATTEMPT && marker != MARKER_VERSION_1)
            continue;
        struct kept other = kept_read(kept->arena, runs, *name);
        if (!other.forgotten && !text_equal(other.id, kept->id) &&
            text_equal(kept_bottom(&other), kept_bottom(kept)))
            return other.id;
    }
    return NULL;
}

/* An apply forgets the runs that this one continues, so it takes over their markers too. Returns
 * a remainder's marker if any of these runs has a marker. */
static struct marker inherited_marker(const struct kept *kept, int runs)
{
    struct strings names = kept_earlier_names(kept, runs);
    bool any = false;
    bool with_guarded = false;
    vector_push(kept->arena, &names, kept->name);
    for_each (name, &names) {
        struct marker marker = marker_read_named(kept->arena, runs, *name);
        if (marker.kind == MARKER_NONE || kept_read(kept->arena, runs, *name).forgotten)
            continue;
        any = true;
        with_guarded |= marker.with_guarded;
    }
    return any ? marker_for_remainder(kept, with_guarded) : (struct marker){MARKER_NONE};
}

bool kept_apply(struct kept *kept, struct apply_state *apply, struct error *error)
{
    /* Two runs may change the same file, so only one apply runs at a time. */
    auto_fd runs = kept_lock_store(kept->arena, error);
    if (runs < 0)
        return false;
    auto_project project = project_open(kept, error);
    if (project.roots[ROOT_WORKSPACE] < 0)
        return false;
    if (kept_read(kept->arena, runs, kept->name).forgotten)
        return fail(error, "the kept run %s has just been applied or discarded", kept->id);
    struct marker marker = marker_read(kept);
    if ((marker.kind == MARKER_NONE || marker.kind == MARKER_REMAINDER) &&
        (apply->awaited = find_unfinished_relative(kept, runs)))
        return true;
    struct marker inherited = inherited_marker(kept, runs);
    if (!check_paths(kept, &apply->paths, error) || !apply_recover(kept, &apply->notes, error))
        return false;
    const bool *wanted = apply_choose(&project, apply);
    struct changes chosen = {0};
    for_each (change, &kept->changes) {
        if (wanted[change - kept->changes.items])
            vector_push(kept->arena, &chosen, *change);
        if (wanted[change - kept->changes.items] && change_kind(change))
            vector_push(kept->arena, &apply->applied, *change);
    }
    struct changes pending = find_pending(&project, &chosen, marker.kind, apply);
    if (!has_conflicts(apply) && apply->applied.count > 0 &&
        !write_project(&project, &pending, apply->include_guarded || inherited.with_guarded, apply,
                       error))
        return false;
    if (has_conflicts(apply))
        return true;
    if (apply->applied.count > 0 && !chain_record_applied(&project, &apply->applied))
        return fail_errno(error, "the changes are applied, but that cannot be recorded");
    /* Without paths, this apply has made every change that a failed one without --include-guarded
     * could have begun. What remains is then not half applied. */
    if (apply->paths.count == 0 && !inherited.with_guarded)
        inherited.kind = MARKER_NONE;
    return keep_remainder(kept, runs, wanted, &inherited, apply, error);
}
