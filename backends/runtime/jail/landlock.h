/* Landlock, as a second check of what the plan grants. Mounts decide what a path leads to. Landlock
 * also holds where a file is reached in another way, as through a descriptor that is sent over a
 * granted socket. */
#pragma once

#include "backends/runtime/mount/spec.h"

/* Returns the version to use, or 0. Landlock forbids mounting, so what may mount goes without it.
 */
int landlock_version(const struct policy *policy, bool engine_mounts);
/* Call this in the finished root, with the standard streams in place and no-new-privileges set. */
bool landlock_restrict(const struct rootfs_spec *root, int version, struct error *error);
