/* The host's mount table, read once. */
#pragma once

#include "backends/base/text.h"

struct host_mount {
    const char *root, *point, *type, *options;
};

struct host_mounts {
    VECTOR_OF(struct host_mount);
};

bool host_mounts_read(struct host_mounts *mounts, struct arena *arena, struct error *error);
/* Parses the format of /proc/self/mountinfo, in place. */
struct host_mounts host_mounts_parse(struct arena *arena, char *text);
/* A mount point strictly below `directory`, or NULL. */
const char *host_mount_below(const struct host_mounts *mounts, const char *directory);
