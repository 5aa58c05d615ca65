/* What the files of --copy-out share. A file passes through them in this order:
 *
 *     transfer_out_read.c -> transfer_out_filter.c -> a tar file or a directory (transfer_out.c)
 *         -> transfer_out_place.c
 */
#pragma once

#include "backends/api/sandbox_fs.h"
#include "cli/store/files/item.h"
#include "cli/store/transfer.h"

/* The state of one --copy-out. It is a sink that filters items and passes them on to `next`. */
struct out_copy {
    struct sink sink, *next;
    const struct sandbox_fs *fs;
    struct plan plan;                 /* the run's plan, with the destination's masks added */
    const char *inside, *destination; /* the directories to which an item's path is relative */
    const char *chosen;  /* the directory that the user has named: `destination`, or one above it */
    const char *renamed; /* the name that a single file gets there, or NULL for its own */
    const char *temporary; /* the name that a file has while it is being written */
    bool to_directory;
    /* Only for a live sandbox, in which files can vanish and no mode is changed: switches between
     * the command's rights, with which the walk reads, and the user's. */
    bool (*act_as_command)(const struct out_copy *copy, bool command, struct error *error);
    bool outside;           /* what is copied does not hold the destination */
    bool scan_only;         /* this walk only fills `written`, and copies nothing */
    struct strings written; /* what the command wrote in the destination; see shows_destination */
    size_t next_written;
    uint64_t bytes_left;
    struct out_run *run;
    struct error refusal; /* why the first refused file was refused; the others are still copied */
};

/* Where a file in the sandbox comes from. */
struct origin {
    const char *inside;
    const struct plan_mount *mount; /* the mount that holds it, or NULL */
    const char *host_path;          /* its path in that mount's source, or NULL */
};

/* transfer_out_common.c */
struct origin out_copy_origin(const struct out_copy *copy, struct arena *arena, const char *path);
/* The host path that an item is copied to. */
const char *out_copy_target(const struct out_copy *copy, struct arena *arena, const char *path);
/* Gives a duplicate of a plan the masks of a directory that a copy writes to. */
bool out_protect_directory(struct plan *plan, const char *directory, struct error *error);
/* Records for the report that a file is not copied. This does not make the copy fail. */
void out_copy_skip(const struct out_copy *copy, const char *path, const char *why);
/* Records an error, which makes the copy fail once all other files have been copied. */
bool out_copy_refuse(struct out_copy *copy, const struct error *error);
/* Opens a regular file below `root` for reading, without following links. Returns -1 otherwise. */
int open_regular_beneath(int root, const char *path);

/* transfer_out.c: copies the file or the tree at `path` into the directory `destination`, which it
 * creates in `parent` if need be. The copy's plan must have that directory's masks. */
bool out_copy_to_directory(struct out_copy *copy, const char *path, int parent,
                           struct error *error);

/* transfer_out_read.c: sends the file or the tree at `path` in the sandbox to the copy's sink. */
bool out_copy_read(const struct sandbox_fs *fs, struct out_copy *copy, const char *path,
                   struct error *error);

/* transfer_out_filter.c: the `take` function of the copy's sink. */
bool out_copy_filter(struct sink *sink, const struct item *item, struct error *error);

/* transfer_out_place.c: the `place` function of the copy's write options. `item` is NULL for a tar
 * file. */
bool out_copy_place(void *context, const struct item *item, int parent, const char *name);
