/* Whole directory trees. */
#pragma once

#include <stdbool.h>

/* rm -rf of `name` in `directory`. It follows no link, handles any depth, and restores the
 * permissions of directories that their owner has made inaccessible. It succeeds if `name` does not
 * exist, and leaves errno set if it fails. */
bool tree_remove(int directory, const char *name);
