/* Finds the file that a job's command names, on the host, and tells whether it is WebAssembly. */
#pragma once

#include "backends/api/plan.h"

/* The host path, or NULL. A bare name is looked for on PATH, and if it ends in ".wasm" in the
 * starting directory first. `*on_path` says that the user's PATH or the system chose it. */
const char *module_locate(const struct job *job, bool *on_path, struct error *error);
/* The same, but no hidden module, and if the gate has judged the job, only the file that it saw. */
const char *module_find(const struct job *job);
/* By its magic bytes. `path` may be NULL. */
bool module_is_wasm(const char *path);
