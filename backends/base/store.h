/* Files that bx derives and keeps in the user's cache directory. Losing one costs only time. */
#pragma once

#include "backends/base/text.h"

#include <sys/stat.h>

/* Opens $XDG_CACHE_HOME/bx/NAME, making it if need be. Returns -1 if that fails, or if anybody but
 * the caller could have written there. */
int store_open(struct arena *arena, const char *name);
/* Replaces a file in one step: it is whole or absent, even after a crash. */
bool store_put(int store, const char *name, const void *bytes, size_t length);
/* Text that changes whenever the file does. */
const char *store_stamp(struct arena *arena, const struct stat *info);
