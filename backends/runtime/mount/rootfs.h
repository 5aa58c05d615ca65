/* Carries out a plan in a new mount namespace, and makes the result the root. */
#pragma once

#include "backends/runtime/host_mounts.h"
#include "backends/runtime/identity.h"
#include "backends/runtime/mount/report.h"
#include "backends/runtime/mount/spec.h"

/* The descriptors of a built root that the supervisor needs. Unused ones are -1. */
struct rootfs {
    int proc, disk;
    int sized[MOST_SIZED_TMPFS + 1];
    size_t sized_count;
    int guest_socket;               /* listening, if there is a guest */
    int workspace_layer;            /* where changes to the workspace land, unless on the host */
    enum mount_kind workspace_kind; /* MOUNT_COW or MOUNT_COPY, if there is such a layer */
    struct mount_report report;
};

/* Puts its descriptors in their places among a message's handles. */
void rootfs_give_handles(const struct rootfs *rootfs, int *handles);

/* The sandbox's /dev/pts, not yet attached, since a terminal is needed before the root exists. */
int rootfs_create_devpts(struct error *error);
/* Leaves the new root as the current directory. The umask must be 0. */
bool rootfs_build(struct rootfs *rootfs, const struct rootfs_spec *spec,
                  const struct identity *identity, const struct host_mounts *host, int devpts,
                  struct error *error);
/* Builds only a guest's root, and returns it as a detached tree, or -1. It closes nothing, so it is
 * for a process that is about to end. */
int rootfs_build_late(struct rootfs *rootfs, const struct rootfs_spec *spec,
                      const struct identity *identity, const struct host_mounts *host,
                      struct error *error);
/* Makes it the root of every process in the namespace, and drops the host's. */
bool rootfs_enter(struct error *error);

/* Returns the name of the directory on the run's disk that backs a mount of this kind. */
const char *rootfs_disk_name(const struct plan *plan, const struct plan_mount *mount,
                             enum mount_kind kind);
/* A tmpfs that holds `size` bytes, and one file for every 4 KiB of that. */
int rootfs_create_tmpfs(struct arena *arena, uint64_t size);
/* Opens a host file through a read-only mount of its own, so that not even /proc/self/fd can open
 * it again for writing. Returns -1 if `path` is no longer that file, or cannot be mounted. */
int rootfs_reopen(const struct identity *identity, const char *path, const struct stat *expected);
