/* What the supervisor's side of the WebAssembly backend shares. Private to this directory. */
#pragma once

#include "backends/api/doctor.h"
#include "backends/runtime/jail/jail.h"
#include "backends/wasm/library.h"

struct wasm {
    struct arena *arena;
    const char *name; /* the module's, as the command has it */
    struct library library;
    const char *bytes; /* the module's */
    size_t size;
    int store;
    const char *key;
    const char *cached; /* the path of the compiled code in the cache, or NULL */
    int code;           /* if that is NULL: the code as an anonymous file */
    int reports;        /* the supervisor's end of WASM_REPORT */
};

extern const struct backend wasm_backend;

/* module.c: reads the module once, so that what is hashed is what is compiled. */
bool module_read(struct wasm *wasm, const char *path, struct result *result);

/* launch.c */
/* Launches a jail for Wasmtime. `input` and `output` become WASM_INPUT and WASM_OUTPUT, or are -1.
 */
bool engine_launch(struct wasm *wasm, struct jail *jail, int input, int output,
                   struct result *result);
/* Each starts the engine for the jail's only command. */
bool engine_exec_compiler(struct jail *jail, struct result *result);
bool engine_exec_module(const struct wasm *wasm, struct jail *jail, struct result *result);
/* Waits for the engine, and adds its report to the result. Returns false if the compiled code could
 * not be loaded, in which case nothing of the module has run. */
bool engine_wait(struct wasm *wasm, struct jail *jail, struct result *result);

/* compile.c: sets `code`, and adds it to the cache. `wanted` is the jail that is to run it. */
bool module_compile(struct wasm *wasm, const struct jail *wanted, struct result *result);

/* doctor.c */
void wasm_check(struct doctor *doctor);

/* engine.c: the hidden subcommand. */
int wasm_main(struct arena *arena, char **arguments);
