/* Where Wasmtime's library is. bx loads it only inside a jail. */
#pragma once

#include "backends/base/text.h"

#include <sys/stat.h>

/* The C API changes between major versions, so wasmtime.h describes this one and bx accepts no
 * other. .ci/engines fetches it. */
#define WASMTIME_MAJOR "51"
#define WASMTIME_FILE "libwasmtime.so"
#define WASMTIME_REMEDY                                                                            \
    "`make deps` fetches Wasmtime " WASMTIME_MAJOR                                                 \
    ", and `make install` puts it beside bx; or name it in BX_WASMTIME"

struct library {
    const char *path;
    struct stat info;
};

bool library_find(struct library *library, struct arena *arena, struct error *error);
