/* Landlock, as a second fence round the view. Mounts decide what a path leads to; this also holds
 * where a file is reached some other way, as through a descriptor sent over a granted socket. */
#pragma once

#include "backends/api/plan.h"

/* The version of Landlock to use, or 0. It forbids mounting, so what may mount goes without it. */
int landlock_version(const struct policy *policy, bool engine_mounts);
/* In the finished root, with the standard streams in place and no-new-privileges set. */
bool landlock_restrict(const struct plan *plan, int version, struct error *error);
