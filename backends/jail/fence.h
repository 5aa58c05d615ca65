/* Landlock, as a second fence round the view. Mounts decide what a path leads to; this also holds
 * where a file is reached some other way, as through a descriptor sent over a granted socket. */
#pragma once

#include "backends/jail/view/view.h"

/* The version of Landlock to use, or 0. It forbids mounting, so what may mount goes without it. */
int fence_choose(const struct policy *policy, bool engine_mounts);
/* In the finished root, with the standard streams in place and no-new-privileges set. */
bool fence_raise(const struct view *view, int version, struct error *error);
