/* Carries out a view in a new mount namespace, and makes it the root. */
#pragma once

#include "backends/jail/hostmounts.h"
#include "backends/jail/identity.h"
#include "backends/jail/view/view.h"

/* A file that is the command's standard input. */
struct input_file {
    const char *path; /* or NULL */
    struct stat info;
};

/* What is left for init and the supervisor to hold on to. Unused descriptors are -1. */
struct rootfs {
    int proc, disk;
    int workspace_layer;            /* where changes to the workspace land, unless on the host */
    enum mount_kind workspace_kind; /* MOUNT_COW or MOUNT_COPY, if there is such a layer */
    int input;                      /* the input file, reopened through a read-only mount */
};

bool rootfs_build(struct rootfs *rootfs, const struct view *view, const struct identity *identity,
                  const struct host_mounts *host, const struct input_file *input,
                  struct error *error);
/* A tmpfs that holds `size` bytes, and one file for every 4 KiB of that. */
int rootfs_create_tmpfs(struct arena *arena, uint64_t size);
