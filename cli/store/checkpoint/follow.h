/* Brings a live sandbox's clean files up to date with the host. Private to this directory.
 *
 * An overlay shows the sandbox's own file for ever, even one that holds no work: it has been
 * applied, its change has been undone, or it was only touched, as git's index is by `git status`.
 * When the host changes such a file, bx writes the host's version through the sandbox's mount.
 * Dropping the copy would not do, since a kept layer may lie below it, and a directory that the
 * sandbox has created shows nothing of the host's while a process is in it.
 *
 *     follow_check.c  tells quickly that there are none
 *     follow.c        finds those files
 *     follow_write.c  replaces and removes them
 */
#pragma once

#include "cli/store/checkpoint/save.h"

struct follower {
    struct save save;
    struct live_follow *request;
    struct changes followed; /* for the save that follows; see live_step */
    bool wants_save;         /* a file has changed since the last save, and may be clean */
};

/* One path, in the upper directory and on the host. */
struct followed_path {
    struct arena *arena;
    const char *path, *relative;
    const struct plan_mount *mount;
    int layer; /* the top of the upper directory */
    struct side own, host;
    bool is_stale;      /* the sandbox's file may differ from the old side of its entry */
    bool in_kept_layer; /* a layer of --from hides the host's file too */
};

/* follow_check.c: for when it is not known which paths the host has changed. */
bool follow_may_be_needed(const struct checkpoints *checkpoints);

/* follow_write.c */
/* Returns what the upper directory has at the path now. */
struct side followed_path_side(const struct followed_path *at);
/* Makes the sandbox show what the host has, unless that is not safe. */
bool follow_write(struct follower *follower, const struct followed_path *at, struct error *error);
