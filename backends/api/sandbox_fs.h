/* A sandbox's files, as its creator may reach them while nothing runs there. */
#pragma once

#include "backends/api/plan.h"

/* Who the command is on the host. */
struct command_user {
    bool foreign; /* it is another user than the caller, and files made for it are given to it */
    uid_t uid;
    gid_t gid;
};

/* Kept changes, which lie between the host's files and the command's own writes. The functions are
 * called by the process that builds the sandbox, for the workspace's mount or its git directory's.
 */
struct layers {
    const char *store;                 /* a host path without links, and the caller's own */
    struct strings workspace, git_dir; /* lower layers in it for overlayfs, the topmost first */
    bool mountable;
    /* Where they cannot be mounted: writes the same into a private tree that has no mounts yet. */
    bool (*replay)(const struct layers *layers, const struct plan_mount *mount, int tree,
                   struct command_user user, struct error *error);
    /* Whether they have put something else in the place of the host's file. */
    bool (*decides)(const struct layers *layers, const struct plan_mount *mount,
                    const char *relative);
    /* Whether a layer has anything there, if only a directory or a change that has been undone. */
    bool (*covers)(const struct layers *layers, const struct plan_mount *mount,
                   const char *relative);
    /* When they decided it, in nanoseconds. It is 0 if they did not. */
    int64_t (*changed_at)(const struct layers *layers, const struct plan_mount *mount,
                          const char *relative);
};

/* Returns the plan's layers for one of its mounts, or NULL if it has none. */
const struct strings *layers_of_mount(const struct plan *plan, const struct plan_mount *mount);
/* Whether they have put something else in the place of the host's file. */
bool layers_replace(const struct plan *plan, const struct plan_mount *mount, const char *relative);
bool layers_cover(const struct plan *plan, const struct plan_mount *mount, const char *relative);

struct devices {
    VECTOR_OF(dev_t);
};

/* Whether a directory is on one of these file systems. */
bool devices_hold(const struct devices *devices, int directory);

struct sandbox_fs {
    const struct plan *plan;
    int root; /* all that the command sees; its links are the command's, and must not be followed */
    int disk; /* the run's own tmpfs */
    /* In an upper directory, these mark a directory that has replaced the one below, and a file
     * that began as one below. */
    const char *opaque_attribute, *origin_attribute;
    struct command_user user;
    /* In a live sandbox: the file systems whose writes do not reach the host. */
    struct devices private_devices;
    /* Likewise: the paths of directories that bx has copied up, in order to follow the host. */
    struct strings copied_up;
};

/* Opens the directory where the writes to a copy-on-write mount land. `*whole` is set if that is a
 * copy, rather than an overlay's upper directory. */
int sandbox_fs_open_layer(const struct sandbox_fs *fs, const struct plan_mount *mount, bool *whole);
/* Opens a directory with only what has been written to a mount, if those writes vanish; or -1. */
int sandbox_fs_open_writes(const struct sandbox_fs *fs, const struct plan_mount *mount);

/* Whether `file`, at `relative` in the mount, is the rewritten file that bx has put there. */
bool sandbox_fs_is_rewritten(const struct sandbox_fs *fs, const struct plan_mount *mount,
                             const char *relative, int file);

/* An overlay may put the number of a file's layer in the top bits of its inode number. */
static inline uint64_t sandbox_fs_host_inode(uint64_t inode)
{
    return inode & (UINT64_MAX >> 16);
}

struct run_hooks {
    /* Called once the sandbox is built. Signals act on bx meanwhile, as they would without a
     * sandbox. */
    bool (*before)(struct run_hooks *hooks, const struct sandbox_fs *fs, struct error *error);
    /* Called once every process is gone, whatever became of the command. */
    void (*after)(struct run_hooks *hooks, const struct sandbox_fs *fs, struct result *result);
};
