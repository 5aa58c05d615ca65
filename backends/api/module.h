/* Finds the file that a job's command names, on the host, and tells whether it is WebAssembly. */
#pragma once

#include "backends/api/backend.h"

/* The host path, or NULL. A bare name is looked for on PATH, and if it ends in ".wasm" in the
 * starting directory first. `*on_path` says that the user's PATH or the system chose it. */
const char *module_locate(const struct job *job, bool *on_path, struct error *error);
/* The same, but no hidden module, and if the gate has judged the job, only the file that it saw. */
const char *module_find(const struct job *job);
/* By its magic bytes. `path` may be NULL. */
bool module_is_wasm(const char *path);

enum { MODULE_HEADER = 8 };

static inline bool module_has_magic(const char *header)
{
    return memcmp(header, "\0asm", 4) == 0;
}

/* The header's last two bytes are its layer: 0 for a core module, 1 for a component. */
static inline bool module_is_component(const char *header)
{
    return header[6] == 1;
}
