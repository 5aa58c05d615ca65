/* The building site: a tmpfs, the current directory while the root is put together.
 *
 *     root/      becomes /
 *     own/       under an image, the layer on top of it with bx's files and the mount points
 *     disk/      the run's size-limited tmpfs; the command sees directories in it, never its top
 *     empty/     the second layer that a read-only overlay needs
 *     1, 2, ...  idmapped sources and the stand-ins for masked files
 *
 * Private to this directory. */
#pragma once

#include "backends/jail/mount/rootfs.h"

struct site {
    struct arena *arena;
    const struct view *view;
    const struct identity *identity;
    const struct host_mounts *host;
    struct rootfs *rootfs;
    int root;
    int guest_root;   /* a copy of it, between being taken and being attached */
    int home_overlay; /* the caller's home directory, inert, or -1 */
    unsigned names;
    struct {
        VECTOR_OF(dev_t);
    } private_devices; /* where creating a mount point touches nothing of the host's */
    struct site_idmap {
        uid_t owner;
        gid_t group;
        int fd;
    } idmap; /* the last one made */
};

/* site.c */
/* An unused name in `directory`, which is "" or ends in a slash. */
const char *site_name(struct site *site, const char *directory);
/* A new directory that belongs to the command. */
bool site_make_directory(struct site *site, int parent, const char *name, mode_t mode);
/* A new file that belongs to the command. Returns it open for writing. */
int site_make_file(struct site *site, int parent, const char *name, mode_t mode);
bool site_mark_private(struct site *site, int tree);
bool site_is_private(const struct site *site, int fd);
/* Opens `target` in the new root, and creates it if that does not write to the host. */
int site_mount_point(struct site *site, const char *target, bool directory, struct error *error);
/* A copy of the source's mounts in which the command has the owner's rights, or -1. */
int site_clone_as_owner(struct site *site, int source, const struct stat *owner);

/* grant.c: mounts one entry of the view, and returns its tree. */
int mount_grant(struct site *site, const struct view_mount *mount, struct error *error);
/* A writable overlay, not yet attached. */
int overlay_create(const struct site *site, const char *lower, const char *upper, const char *work);

/* layers.c: the view's kept changes, for the mounts that have any. */
/* As overlay_create, with them on top of `lower`; -1 if there are none, or they cannot be mounted.
 */
int layers_create_overlay(struct site *site, const struct view_mount *mount, const char *lower,
                          const char *upper, const char *work);
bool layers_replay(const struct site *site, const struct view_mount *mount, int tree,
                   struct error *error);

/* inert.c: attaches the host directory or file `source` at `point`, read-only and inert. */
int mount_inert(struct site *site, const struct view_mount *mount, int source, int point,
                struct error *error);
/* The path by which overlayfs can take `source` as a lower layer. With `as_owner`, NULL if the
 * command cannot be given the owner's rights. */
const char *overlay_lower(struct site *site, int source, const struct stat *as_owner);

/* copy.c: copies the host directory `source` into the existing directory `destination`. */
bool copy_tree(struct site *site, const struct view_mount *mount, int source,
               const char *destination, struct error *error);
/* Whether that would take only a moment, and a small part of the disk. */
bool copy_is_quick(const struct site *site, int source);

/* masks.c: applies every mask that lies in the mount, whose tree is `top`. */
bool apply_masks(struct site *site, const struct view_mount *mount, int top, struct error *error);
bool has_masks(const struct view *view, const struct view_mount *mount);

/* programs.c: `root` is the one that the command sees. */
bool restrict_programs(struct site *site, int root, struct error *error);

/* devices.c */
bool mount_dev(int devpts, struct error *error);
bool mount_proc(struct site *site, struct error *error);
