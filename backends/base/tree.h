/* Whole directory trees. */
#pragma once

#include <stdbool.h>

/* rm -rf of `name` in `directory`: follows no link, goes to any depth, and opens up directories
 * that their owner has locked. Something that is not there counts as removed. Leaves errno set. */
bool tree_remove(int directory, const char *name);
