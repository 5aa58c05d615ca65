/* The parts of masks.c that are also needed for masks that a live sandbox gets later. */
#pragma once

#include "backends/runtime/identity.h"

/* Returns the mask's path within the mount, or NULL if it does not apply there. */
const char *mask_within(const struct plan_mask *mask, const struct plan_mount *mount);
bool has_masks(const struct plan *plan, const struct plan_mount *mount);
/* Whether the host's changes can make it need a mask again, or a new one. */
bool mount_can_get_masks(const struct plan *plan, const struct plan_mount *mount);

/* The text that stands in for a file. `info` is the file as the command would see it. */
const char *mask_content(const struct identity *identity, const struct plan_mask *mask,
                         const struct stat *info);
/* Returns the mount that is to cover `original`, not yet attached, or -1. Its files are made in the
 * current directory, and writable ones in "disk" there. `*names` counts the names that are taken.
 */
int mask_make_stand_in(const struct identity *identity, const struct plan_mask *mask, int original,
                       const struct stat *info, unsigned *names);
/* Keeps the directories between a writable mount's top and a mask from being renamed. */
bool mask_bind_parents(int top, const char *relative);
