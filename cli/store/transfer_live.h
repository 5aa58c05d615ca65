/* The copies of `bx cp`. They are made by a worker of the sandbox's monitor, while commands may be
 * changing its files. */
#pragma once

#include "backends/api/sandbox_fs.h"
#include "cli/store/files/item.h"

/* How many of the files that a copy leaves out are named, as for --copy-out. */
enum { MOST_LEFT_OUT = 100 };

struct live_copy {
    const struct sandbox_fs *fs;
    const char *inside;        /* the path in the sandbox, as the user has written it */
    const char *host;          /* the host's likewise, or NULL if that side is the stream */
    const char *host_cwd;      /* the user's directory, or NULL */
    struct judged_path judged; /* where `host` led when the gate judged it */
    struct plan_masks imposed; /* the masks of the bounds, and of the caller's bx files */
    int stream;                /* a pipe to the client, or -1 */
    bool to_terminal;          /* the client shows the stream on one */
    /* The copy ends if the client closes this socket. A client that has sent all of a stream shuts
     * it down for writing. */
    int client;
    struct strings left_out; /* a line for each file that was not copied */
    const char *written_in;  /* the directory inside that a copy in has written to, or NULL */
};

/* transfer_live_in.c, transfer_live_out.c */
bool live_copy_in(struct live_copy *copy, struct error *error);
bool live_copy_out(struct live_copy *copy, struct error *error);

/* transfer_live.c: hides bx's own directories, as this process's environment names them and whether
 * or not they exist, and freezes the links on the way there. */
struct plan_masks live_copy_own_masks(struct arena *arena);

/* What the two directions share. */
bool live_copy_is_abandoned(const struct live_copy *copy);
/* The absolute, clean form of `inside`. */
const char *live_copy_path(const struct live_copy *copy);
/* Whether a path ends in "." or "..", and so stands for what is in the directory. */
bool path_names_contents(const char *named);
/* Whether a path can only be a directory's, as one with a final slash. */
bool path_names_directory(const char *named);
/* Gives a duplicate of the plan the user's directory, and the masks that the host needs now. */
bool live_copy_renew_plan(const struct live_copy *copy, struct plan *plan, struct error *error);
/* If bx is root, it reaches files with the command's rights from here on, or with its own again.
 * The kernel then checks each step, whatever a command swaps meanwhile. */
bool live_copy_act_as(const struct live_copy *copy, bool command, struct error *error);
/* Opens a path in the sandbox with O_PATH, through no link. `error->number` is set on failure. */
int live_copy_open(const struct live_copy *copy, const char *path, struct stat *info,
                   struct error *error);

/* Reads an item's bytes, and fails once the client has gone. A file that grows meanwhile is read up
 * to the item's size. */
struct watched_item {
    struct item item;
    const struct item *original;
    const struct live_copy *copy;
    uint64_t left;
    bool has_shrunk;
};
void watched_item_init(struct watched_item *watched, const struct live_copy *copy,
                       const struct item *original);
