/* What the builder of a live sandbox's root tells the monitor about its mounts. */
#pragma once

#include "backends/api/sandbox_fs.h"
#include "backends/base/pack.h"

/* An overlay of a mount that follows the host. A read-only grant may be put together from several.
 */
struct reported_overlay {
    size_t mount;       /* its index in the plan */
    const char *source; /* the host directory that it shows */
    const char *upper;  /* the name of its upper directory on the run's disk, or "" */
};

struct mount_report {
    struct devices private_devices;
    struct {
        VECTOR_OF(struct reported_overlay);
    } overlays;
};

/* On failure `file` is -1, and errno is set. */
struct packed mount_report_write(const struct mount_report *report, struct arena *arena);
bool mount_report_read(struct mount_report *report, struct packed packed, struct arena *arena);
