/* The loader and shared libraries that bx needs in order to run without the host's system
 * directories. */
#pragma once

#include "backends/base/text.h"

struct own_libraries {
    const char *loader; /* NULL if bx is linked statically */
    struct strings libraries;
};

/* Returns the libraries that bx was linked with, and their dependencies, but none that it loaded
 * with dlopen(3). */
struct own_libraries libraries_of_self(struct arena *arena);
