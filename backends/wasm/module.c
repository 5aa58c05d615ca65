/* Reads a module from the host. bx itself only hashes the bytes. */
#include "backends/base/fd.h"
#include "backends/base/units.h"
#include "backends/wasm/internal.h"
#include "backends/wasm/protocol.h"

#include <fcntl.h>
#include <unistd.h>

#define LARGEST_MODULE (256 * MIB)

static bool has_magic(const char *header)
{
    return memcmp(header, wasm_backend.modules->magic, sizeof wasm_backend.modules->magic) == 0;
}

bool module_read(struct wasm *wasm, const char *path, struct result *result)
{
    const char *name = wasm->name;
    struct error *error = &result->error;
    struct stat info;
    result->status = path ? STATUS_NOT_EXECUTABLE : STATUS_NOT_FOUND;
    if (!path)
        return fail(error, "%s: module not found", name);
    auto_fd file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, &info) < 0)
        return fail_errno(error, "cannot read %s", name);
    if (backend_for_module(path) != &wasm_backend) {
        result->status = STATUS_ERROR;
        error_set(error, "%s is not a WebAssembly module, and the wasm backend runs nothing else",
                  name);
        return fail_advising(
            error,
            "leave --backend at auto; bx loads no precompiled module, so give it the .wasm file");
    }
    if ((uint64_t)info.st_size > LARGEST_MODULE)
        return fail(error, "cannot run %s: a module may have at most 256Mi", name);
    wasm->size = (size_t)info.st_size;
    char *bytes = arena_alloc(wasm->arena, wasm->size + MODULE_HEADER);
    if (read(file, bytes, wasm->size) != info.st_size || !has_magic(bytes))
        return fail(error, "cannot run %s: it changed while it was read", name);
    wasm->bytes = bytes;
    result->status = STATUS_ERROR;
    return true;
}
