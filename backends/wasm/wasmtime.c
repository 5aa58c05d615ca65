/* Loads the library by dlopen. */
#include "backends/wasm/wasmtime.h"

#include "backends/wasm/library.h"

#include <ctype.h>
#include <dlfcn.h>

#define AS_ENTRY(result, name, parameters) {#name, offsetof(struct wasmtime, name)},

bool wasmtime_load(struct wasmtime *wasmtime, const char *path, struct error *error)
{
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {WASMTIME_FUNCTIONS(AS_ENTRY)};
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return fail(error, "%s", dlerror());
    for_each_in (function, functions) {
        void *address = dlsym(library, function->name);
        if (!address)
            return fail(error, "it has no %s, so it is not Wasmtime " WASMTIME_MAJOR,
                        function->name);
        memcpy((char *)wasmtime + function->offset, &address, sizeof address);
    }
    return (wasmtime->engine = wasmtime->wasm_engine_new()) || fail(error, "it makes no engine");
}

/* The API has no call that returns the version, but compiled code records it as a zero byte, a
 * length and the text. The calls that compile an empty module have been the same in every major
 * version. */
bool wasmtime_check_version(const struct wasmtime *wasmtime, struct error *error)
{
    static const char empty[] = {0, 'a', 's', 'm', 1, 0, 0, 0};
    void *module = NULL;
    struct wasm_vector code = {0};
    if (wasmtime->wasmtime_module_new(wasmtime->engine, empty, sizeof empty, &module) ||
        wasmtime->wasmtime_module_serialize(module, &code))
        return fail(error, "it cannot compile an empty module");
    const char *bytes = code.data;
    for (size_t at = 0; at + 32 < code.size; at++) {
        size_t length = (size_t)bytes[at + 1];
        if (bytes[at] != 0 || length < 1 || length > 12 || !isdigit((unsigned char)bytes[at + 2]))
            continue;
        char version[13] = {0};
        memcpy(version, bytes + at + 2, length);
        if (strspn(version, "0123456789.") != length ||
            !memmem(bytes + at + 2 + length, 16, "-", 1))
            continue;
        return text_equal(version, WASMTIME_MAJOR) || text_after(version, WASMTIME_MAJOR ".") ||
               fail(error, "it is Wasmtime %s, and bx needs " WASMTIME_MAJOR, version);
    }
    return fail(error, "it does not say its version, and bx needs Wasmtime " WASMTIME_MAJOR);
}
