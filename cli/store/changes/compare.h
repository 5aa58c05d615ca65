/* Shared by the files that compare a run's layers with what lay under them.
 *
 *     compare.c        walks the directories
 *     compare_file.c   decides what has happened to one file, link or deleted path
 *     stale.c          decides whether the host changed a file while the command ran
 *     moved.c          decides whether the host moved a directory into place meanwhile
 */
#pragma once

#include "cli/store/changes/step.h"

struct comparison {
    struct step *step;
    const struct sandbox_fs *fs;
    const struct step_tree *tree;
    struct error *error;
    uint64_t bytes_left; /* how many more bytes may be kept */
};

/* One directory, in the run's layer and on the host. A descriptor is -1 if it is missing there. */
struct dir_pair {
    const char *path;
    int layer, host;
    int depth;
    bool emptied; /* the command has removed it, so nothing from below shows through */
    bool covered; /* an earlier step removed it, so the host's entries may have been invisible */
    bool moved;   /* the host has, or may have, put another in its place since the run began */
    bool touched; /* the host has added or removed entries in it or, if it is missing, above it */
};

/* The versions of one path. `change` becomes the step's entry for it. */
struct versions {
    const char *name;
    struct change change;
    struct side host, before;  /* as it is on the host now, and as the command found it */
    const struct change *seen; /* its entry in the baseline, or NULL */
    bool has_earlier;          /* a kept step has an entry, which `change` starts from */
};

/* compare_file.c */
/* Opens a file or a directory of the layer. The command may have taken away its own permission to
 * read it. The command has ended, so the permission is given back first. */
int compare_open_in_layer(int parent, const char *name, const struct side *side);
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
/* Returns whether the ctime is later than the start of the run. */
bool changed_during_run(const struct comparison *comparison, const struct side *side);
/* Returns whether the host's file is no longer the one that the command started from. */
bool host_file_is_stale(const struct comparison *comparison, const struct dir_pair *pair,
                        const struct versions *versions);

/* moved.c: returns the value for `pair->moved`. `host` is the directory on the host now. */
bool host_directory_has_moved(const struct comparison *comparison, const struct dir_pair *above,
                              const struct dir_pair *pair, const struct side *host);
