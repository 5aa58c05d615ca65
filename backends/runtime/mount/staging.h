/* The staging directory: a tmpfs that is the current directory while the root is built.
 *
 *     root/      becomes /
 *     own/       under an image, the layer on top of it with bx's files and the mount points
 *     disk/      the run's size-limited tmpfs; the command sees directories in it, never its top
 *     empty/     the second layer that a read-only overlay needs
 *     1, 2, ...  idmapped sources and the replacements for masked files
 *
 * Private to this directory. */
#pragma once

#include "backends/runtime/mount/masks.h"
#include "backends/runtime/mount/rootfs.h"

struct staging {
    struct arena *arena;
    const struct rootfs_spec *spec;
    const struct plan *plan; /* the spec's */
    const struct identity *identity;
    const struct host_mounts *host;
    struct rootfs *rootfs;
    int root;
    int guest_root;                 /* a copy of it, between being taken and being attached */
    int home_overlay;               /* a read-only overlay of the caller's home directory, or -1 */
    const struct plan_mount *mount; /* the one that is being mounted */
    unsigned names;
    /* The file systems on which creating a mount point touches nothing of the host's. */
    struct devices private_devices;
    struct staging_idmap {
        uid_t owner;
        gid_t group;
        int fd;
    } idmap; /* the last one made */
};

/* staging.c */
/* An unused name in `directory`, which is "" or ends in a slash. */
const char *staging_name(struct staging *staging, const char *directory);
/* A new directory that belongs to the command. */
bool staging_make_directory(struct staging *staging, int parent, const char *name, mode_t mode);
/* A new file that belongs to the command. Returns it open for writing. */
int staging_make_file(struct staging *staging, int parent, const char *name, mode_t mode);
bool staging_mark_private(struct staging *staging, int tree);
bool staging_is_private(const struct staging *staging, int fd);
/* Opens `target` in the new root, and creates it if that does not write to the host. */
int staging_mount_point(struct staging *staging, const char *target, bool directory,
                        struct error *error);
/* A copy of the source's mounts in which the command has the owner's rights, or -1. */
int staging_clone_as_owner(struct staging *staging, int source, const struct stat *owner);

/* Whether the overlays of the current mount are to follow the host. */
bool staging_follows_host(const struct staging *staging);
/* Reports such an overlay, which shows the host directory `source`. `upper` may be NULL. */
void staging_report_overlay(struct staging *staging, const char *source, const char *upper);
/* In a live sandbox: lets a mask that is added later reach every copy of the mount. */
bool staging_share(const struct staging *staging, const struct plan_mount *mount, int tree);

/* grant.c: mounts one entry of the plan, and returns its tree. */
int mount_grant(struct staging *staging, const struct plan_mount *mount, struct error *error);
/* A writable overlay, not yet attached. */
int overlay_create(const struct staging *staging, const char *lower, const char *upper,
                   const char *work);

/* layers.c: the plan's kept changes, for the mounts that have any. */
/* As overlay_create, with them on top of `lower`; -1 if there are none, or they cannot be mounted.
 */
int layers_create_overlay(struct staging *staging, const struct plan_mount *mount,
                          const char *lower, const char *upper, const char *work);
bool layers_replay(const struct staging *staging, const struct plan_mount *mount, int tree,
                   struct error *error);

/* ro_overlay.c: attaches the host directory or file `source` at `point`, read-only, so that no
 * socket or FIFO in it reaches the host. */
int mount_ro_overlay(struct staging *staging, const struct plan_mount *mount, int source, int point,
                     struct error *error);
/* The path by which overlayfs can take `source` as a lower layer. With `as_owner`, NULL if the
 * command cannot be given the owner's rights. */
const char *overlay_lower(struct staging *staging, int source, const struct stat *as_owner);

/* copy.c: copies the host directory `source` into the existing directory `destination`. */
bool copy_tree(struct staging *staging, const struct plan_mount *mount, int source,
               const char *destination, struct error *error);
/* Whether copy_tree would take only a moment, and a small part of the disk. */
bool copy_is_quick(const struct staging *staging, int source);

/* masks.c: applies every mask that lies in the mount, whose tree is `top`. */
bool apply_masks(struct staging *staging, const struct plan_mount *mount, int top,
                 struct error *error);

/* programs.c: `root` is the one that the command sees. */
bool restrict_programs(struct staging *staging, int root, struct error *error);

/* devices.c */
bool mount_dev(int devpts, struct error *error);
bool mount_proc(struct staging *staging, struct error *error);
