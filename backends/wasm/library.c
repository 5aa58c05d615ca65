/* Looks beside the executable, as in a checkout, then where `make install` puts it. */
#include "backends/wasm/library.h"

#include "backends/base/path.h"

#include <fcntl.h>
#include <stdlib.h>

bool library_find(struct library *library, struct arena *arena, struct error *error)
{
    const char *named = getenv("BX_WASMTIME");
    const char *self = path_link_target(arena, AT_FDCWD, "/proc/self/exe");
    const char *const places[] = {WASMTIME_FILE, "../lib/bx/" WASMTIME_FILE};
    library->path = named && *named ? named : NULL;
    for_each_in (place, places) {
        const char *path = self ? path_join(arena, path_parent(arena, self), *place) : NULL;
        if (!library->path && path && path_exists(path))
            library->path = path;
    }
    if (!library->path)
        error_set(error, "Wasmtime is not installed");
    else if (stat(library->path, &library->info) < 0)
        error_set_errno(error, "cannot use Wasmtime at %s", library->path);
    else
        return true;
    return fail_advising(error, WASMTIME_REMEDY);
}
