/* The part of an apply that changes the project: add, replace, delete, in that order. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/apply.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum outcome { OUTCOME_SKIPPED, OUTCOME_MADE, OUTCOME_CONFLICT, OUTCOME_FAILED };

/* One change, with the directory that holds it. */
struct target {
    const struct attempt *attempt;
    const struct change *change;
    int parent;
    const char *name, *staged, *displaced;
};

/* These errors mean that the host changed the path first, which is a conflict. */
static enum outcome outcome_of(bool succeeded)
{
    return succeeded ? OUTCOME_MADE
           : errno == EEXIST || errno == ENOENT || errno == ENOTEMPTY || errno == ENOTDIR
               ? OUTCOME_CONFLICT
               : OUTCOME_FAILED;
}

static enum outcome add(const struct target *target)
{
    return target->change->old.mode
               ? OUTCOME_SKIPPED
               : outcome_of(rename_to_free_name(target->parent, target->staged, target->name));
}

/* Displacing a file updates its ctime, so this is the last check that can use the ctime. For a file
 * with several hard links it cannot be used even now: displacing another link has updated it. */
static bool is_still_old(const struct target *target)
{
    const struct change *change = target->change;
    return change->old.links > 1 ? change_matches_old(target->attempt->project->kept, change,
                                                      target->parent, target->name)
                                 : change_state_on_host(target->attempt->project, change,
                                                        MARKER_ATTEMPT) != CHANGE_CONFLICT;
}

static enum outcome resolve(const struct target *target)
{
    bool restored = false;
    return !displaced_resolve(target->attempt, target->change, target->parent, &restored)
               ? OUTCOME_FAILED
           : restored ? OUTCOME_CONFLICT
                      : OUTCOME_SKIPPED;
}

/* An expected file is not removed yet, but in a later pass. A writer may have been opening it at
 * the moment of the exchange. */
static enum outcome check_displaced(const struct target *target)
{
    if (displaced_is_expected(target->attempt, target->change, target->parent))
        return OUTCOME_MADE;
    enum outcome outcome = resolve(target);
    return outcome == OUTCOME_SKIPPED ? OUTCOME_MADE : outcome;
}

/* Moves the old file aside, and then the new one in. This is for a directory that replaces a file,
 * and for a file system without RENAME_EXCHANGE. */
static enum outcome replace_in_two_steps(const struct target *target)
{
    if (!rename_to_free_name(target->parent, target->name, target->displaced))
        return outcome_of(false);
    enum outcome outcome = check_displaced(target);
    return outcome == OUTCOME_MADE && entry_exists(target->parent, target->staged)
               ? outcome_of(rename_to_free_name(target->parent, target->staged, target->name))
               : outcome;
}

static enum outcome replace(const struct target *target)
{
    const struct change *change = target->change;
    int parent = target->parent;
    if (!change->old.mode || S_ISDIR(change->old.mode))
        return OUTCOME_SKIPPED;
    if (S_ISDIR(change->new.mode) && !entry_exists(parent, target->name))
        return outcome_of(rename_to_free_name(parent, target->staged, target->name));
    if (!is_still_old(target))
        return OUTCOME_CONFLICT;
    if (S_ISDIR(change->new.mode))
        return replace_in_two_steps(target);
    if (renameat(parent, target->staged, parent, target->displaced) < 0)
        return outcome_of(false);
    if (renameat2(parent, target->displaced, parent, target->name, RENAME_EXCHANGE) == 0)
        return check_displaced(target);
    return errno == EINVAL && renameat(parent, target->displaced, parent, target->staged) == 0
               ? replace_in_two_steps(target)
               : outcome_of(false);
}

static enum outcome displace_deleted(const struct target *target)
{
    const struct change *change = target->change;
    if (change->new.mode || !change_kind(change) || S_ISDIR(change->old.mode) ||
        !entry_exists(target->parent, target->name))
        return OUTCOME_SKIPPED;
    if (!is_still_old(target))
        return OUTCOME_CONFLICT;
    return rename_to_free_name(target->parent, target->name, target->displaced)
               ? check_displaced(target)
               : outcome_of(false);
}

static enum outcome remove_displaced(const struct target *target)
{
    mode_t old = target->change->old.mode;
    return !old || S_ISDIR(old) || target->parent < 0 ? OUTCOME_SKIPPED : resolve(target);
}

/* The kernel removes a directory only if it is empty. */
static enum outcome remove_directory(const struct target *target)
{
    const struct change *change = target->change;
    if (!S_ISDIR(change->old.mode) || S_ISDIR(change->new.mode))
        return OUTCOME_SKIPPED;
    if (entry_exists(target->parent, target->name) &&
        unlinkat(target->parent, target->name, AT_REMOVEDIR) < 0)
        return outcome_of(false);
    return outcome_of(!change->new.mode ||
                      rename_to_free_name(target->parent, target->staged, target->name));
}

static bool run_pass(const struct attempt *attempt, const struct changes *changes,
                     enum outcome (*act)(const struct target *target), struct error *error)
{
    struct apply_state *apply = attempt->apply;
    bool backwards = act == remove_directory;
    for (size_t i = 0; i < changes->count && apply->conflicts.count == 0; i++) {
        auto_arena arena = {0};
        const struct change *change = &changes->items[backwards ? changes->count - 1 - i : i];
        if (act != add && !change->old.mode)
            continue;
        auto_fd parent = project_open_parent(attempt->project, change->path);
        enum outcome outcome =
            parent < 0 && change->new.mode &&change_kind(change)
                ? OUTCOME_CONFLICT
                : act(&(struct target){attempt, change, parent, path_name(change->path),
                                       attempt_name(attempt, &arena, change, true),
                                       attempt_name(attempt, &arena, change, false)});
        if (outcome == OUTCOME_FAILED)
            return fail_errno(error, "cannot write %s", change->path);
        if (outcome == OUTCOME_CONFLICT)
            vector_push(attempt->project->kept->arena, &apply->conflicts, *change);
        apply->unfinished |= outcome == OUTCOME_MADE;
    }
    return true;
}

bool attempt_exchange(const struct attempt *attempt, const struct changes *staged,
                      struct error *error)
{
    const struct changes *pending = &attempt->pending;
    return run_pass(attempt, staged, add, error) && run_pass(attempt, staged, replace, error) &&
           attempt_flush(attempt, error) && run_pass(attempt, staged, remove_displaced, error) &&
           run_pass(attempt, pending, displace_deleted, error) &&
           run_pass(attempt, pending, remove_displaced, error) &&
           run_pass(attempt, pending, remove_directory, error);
}
