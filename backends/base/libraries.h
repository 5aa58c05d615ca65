/* What bx needs in order to run where the host's system directories are not. */
#pragma once

#include "backends/base/text.h"

struct own_libraries {
    const char *loader; /* NULL if bx is linked statically */
    struct strings libraries;
};

/* Those that bx was linked with, and theirs; not those that it has loaded since. */
struct own_libraries libraries_of_self(struct arena *arena);
