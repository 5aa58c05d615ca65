/* Shared by the files that compare a run's layers with what lay under them.
 *
 *     compare.c        walks the directories
 *     compare_file.c   decides what has happened to one file, link or deleted path
 *     stale.c          decides whether the host changed a file while the command ran
 *     moved.c          decides whether the host moved a directory into place meanwhile
 *     compare_live.c   adds what a sandbox needs that is still running
 */
#pragma once

#include "cli/store/changes/step.h"

struct comparison {
    struct step *step;
    const struct sandbox_fs *fs;
    const struct step_tree *tree;
    struct error *error;
    uint64_t bytes_left; /* how many more bytes may be kept */
    bool postponed;      /* live: the current path is changing, and is left to the next step */
};

/* One directory, in the run's layer and on the host. A descriptor is -1 if it is missing there. */
struct dir_pair {
    const char *path;
    int layer, host;
    int depth;
    bool emptied; /* the command has removed it, so nothing from below shows through */
    bool covered; /* an earlier step removed it, so the host's entries may have been invisible */
    bool opaque;  /* it, or one above it, has at some time replaced the host's */
    /* The last time at which the host may have put another in its place, or 0. */
    int64_t moved_ns;
    /* When the host last added or removed entries in it or, if it is missing, above it. */
    int64_t touched_ns;
};

/* The versions of one path. `change` becomes the step's entry for it. */
struct versions {
    const char *name;
    struct change change;
    struct side host, before;  /* as it is on the host now, and as the command found it */
    const struct change *seen; /* its entry in the baseline, or NULL */
    bool has_earlier;          /* a kept step has an entry, which `change` starts from */
    bool restarted; /* live: one has an entry that no longer counts, and must be covered */
    struct first_write first; /* in a run of one command, the start of that */
};

/* compare_file.c */
/* Opens a file or a directory of the layer. The command may have taken away its own permission to
 * read it. If the command has ended, the permission is given back first. */
int compare_open_in_layer(struct comparison *comparison, int parent, const char *name,
                          const struct side *side);
/* Adds the path's entry to the step. `by_this_step` also lists it among the step's own changes. */
void compare_record(struct comparison *comparison, const struct dir_pair *pair,
                    struct versions *versions, bool by_this_step);
/* Records that a file cannot be kept, and why. */
void compare_leave_out(struct comparison *comparison, const struct change *change, const char *why);
/* Compares a path that is a regular file in the layer. */
bool compare_file(struct comparison *comparison, const struct dir_pair *pair,
                  struct versions *versions);
/* Compares a path that is neither a file nor a directory in the layer. It is kept as a link or as a
 * deletion: a device is overlayfs's whiteout. */
void compare_other(struct comparison *comparison, const struct dir_pair *pair,
                   struct versions *versions);

/* stale.c */
/* Returns whether the host did something at this time too late for the command to have seen it. */
bool is_unseen(const struct versions *versions, int64_t time_ns);
/* Returns whether this is what git's index was when the run began, but for what it caches. */
bool is_first_git_index(const struct step *step, const char *path, int file);
/* Returns whether the host's file is no longer the one that the command started from. */
bool host_file_is_stale(const struct comparison *comparison, const struct dir_pair *pair,
                        const struct versions *versions);

/* moved.c: returns the value for `pair->moved_ns`. `host` is the directory on the host now. */
int64_t host_directory_moved_at(const struct comparison *comparison, const struct dir_pair *above,
                                const struct dir_pair *pair, const struct side *host);

/* compare_live.c */
/* Like compare_entry, but it passes over what is as the last step left it, and notes what it has
 * seen for the next. `versions` has only the name, the path, the new side and `seen`. */
bool compare_live_entry(struct comparison *comparison, const struct dir_pair *pair,
                        struct versions *versions);
/* Returns whether the sandbox has been shown the host's file in spite of this earlier entry. */
bool compare_live_saw_host(const struct comparison *comparison, const struct versions *versions,
                           const struct change *earlier);
/* Begins the path's history anew, from a file of the host's that the layer's is equal to. */
void compare_live_restart(const struct live_step *live, struct versions *versions,
                          struct side host);
/* Opens an entry of the layer. If that is no longer `side`, it postpones the path. */
int compare_live_open(struct comparison *comparison, int parent, const char *name,
                      const struct side *side);

/* compare.c */
/* Fills in the rest of `versions`, from the host and the kept steps. */
void compare_look_below(const struct comparison *comparison, const struct dir_pair *pair,
                        struct versions *versions);
bool compare_entry(struct comparison *comparison, const struct dir_pair *pair,
                   struct versions *versions);
/* Compares what is in a directory, whether or not that is still in the layer. */
bool compare_contents(struct comparison *comparison, const struct dir_pair *pair,
                      const struct versions *versions);
/* Returns whether the path has left an overlay's upper directory without leaving a whiteout. */
bool is_uncovered(const struct comparison *comparison, const struct dir_pair *pair,
                  const struct versions *versions);
