/* Applying a kept run, so that the only copy of anything is never destroyed.
 *
 *     stage      everything new is written beside its place, as .bx-TOKEN-N.new, and flushed
 *     add        what has a free name is renamed there, and replaces nothing
 *     replace    the rest is renamed .bx-TOKEN-N, and exchanged with the host's file
 *     delete     what is to go is renamed .bx-TOKEN-N
 *
 * A file that has been displaced in one of the last two is removed only if it is the one that was
 * expected. Otherwise it goes back. N is the change's index in the run, and TOKEN is in the run's
 * file `applying`, so that a later bx can finish for one that was killed. */
#pragma once

#include "cli/store/changes/project.h"

struct apply_state {
    struct strings paths; /* relative to the workspace; empty means all */
    bool include_guarded;

    /* The rest is filled in by kept_apply. */
    struct changes applied, conflicts;
    struct changes busy;      /* conflicts because a process has the file open for writing */
    struct changes guarded;   /* not applied, because they are guarded */
    struct changes held_back; /* not applied, because they may remove the only copy of a file */
    struct strings notes;     /* messages about worktrees, and files that had to be renamed */
    bool unfinished;          /* a conflict came up after some changes had been made */
    const char *awaited; /* the id of a related run whose apply has to be finished first, or NULL */
    size_t remaining;
};

/* apply.c. On a conflict it returns true, with the conflicts filled in. */
bool kept_apply(struct kept *kept, struct apply_state *apply, struct error *error);
/* Removes the temporary files of an apply that did not finish. */
bool apply_recover(const struct kept *kept, struct strings *notes, struct error *error);

/* choose.c: returns a flag for each of the run's changes, set if the change is to be made. */
bool *apply_choose(const struct project *project, struct apply_state *apply);

/* One attempt to make changes in the project. */
struct attempt {
    const struct project *project;
    const char *token;
    struct apply_state *apply;
    struct changes pending; /* in the run's order */
};

/* staging.c */
/* Returns the name under which a change is staged, or under which its old file is displaced. */
const char *attempt_name(const struct attempt *attempt, struct arena *arena,
                         const struct change *change, bool staged);
/* Writes everything new under temporary names, and lists those changes in `staged`. The contents of
 * a new directory are written inside it, and are not listed. */
bool attempt_stage(const struct attempt *attempt, struct changes *staged, struct error *error);
/* Gives the owner full access to each directory that the attempt works in. */
bool attempt_unlock(const struct attempt *attempt, struct error *error);
/* Gives the directories their new modes, or if the attempt has failed, their old ones. */
bool attempt_set_modes(const struct attempt *attempt, bool succeeded, struct error *error);
bool attempt_flush(const struct attempt *attempt, struct error *error);

/* exchange.c: moves the staged files into place, and makes the deletions. At a conflict it stops
 * and returns true. */
bool attempt_exchange(const struct attempt *attempt, const struct changes *staged,
                      struct error *error);

/* displaced.c. These leave errno set. */
/* Returns whether a process has the file open for writing, as far as the kernel can tell. */
bool file_is_being_written(int parent, const char *name);
/* Renames a file, but fails with EEXIST if the new name is taken. */
bool rename_to_free_name(int parent, const char *from, const char *to);
/* Returns the name for a second version of the file `name`. */
const char *conflict_name(struct arena *arena, const char *name, const char *id);
/* Returns whether the file that a change has displaced is the change's old version. */
bool displaced_is_expected(const struct attempt *attempt, const struct change *change, int parent);
/* Removes the displaced file if it is the expected one. Otherwise puts it back, and sets
 * `*restored`. */
bool displaced_resolve(const struct attempt *attempt, const struct change *change, int parent,
                       bool *restored);
