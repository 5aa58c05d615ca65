/* What the builder of a live sandbox's root tells the monitor about its mounts. */
#pragma once

#include "backends/api/sandbox_fs.h"
#include "backends/base/pack.h"

struct mount_report {
    struct devices private_devices;
};

/* On failure `file` is -1, and errno is set. */
struct packed mount_report_write(struct mount_report *report, struct arena *arena);
bool mount_report_read(struct mount_report *report, struct packed packed, struct arena *arena);
