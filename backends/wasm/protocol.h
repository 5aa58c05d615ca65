/* Between the wasm backend and the bx that it starts in the jail.
 *
 *     bx __wasm compile                    reads WASM_INPUT, writes native code to WASM_OUTPUT
 *     bx __wasm module|component CODE DIRECTORY... -- ARGUMENT...
 *
 * Either sends at most one message on WASM_REPORT: REPORT_FAILED, or REPORT_TRAPPED. */
#pragma once

#include "backends/runtime/engine.h"
#include "backends/wasm/library.h"

#define WASM_SUBCOMMAND "__wasm"

#define WASM_LIBRARY ENGINE_DIRECTORY "/" WASMTIME_FILE
/* What a module finds at "/", which programs list on their way up from /work. */
#define WASM_TOP ENGINE_DIRECTORY "/top"
#define WASM_CODE ENGINE_DIRECTORY "/code"
/* In front of the name of each of the module's variables. */
#define WASM_VARIABLE "BX_WASM_"

enum { WASM_REPORT = ENGINE_FIRST_DESCRIPTOR, WASM_INPUT, WASM_OUTPUT };

/* The `number` of a REPORT_FAILED. */
enum wasm_failure {
    WASM_FAULT, /* nothing to do with the module */
    WASM_BAD_LIBRARY,
    WASM_BAD_MODULE,
    WASM_BAD_CODE, /* what was cached cannot be loaded */
};

enum { MODULE_HEADER = 8 };

/* The header's last two bytes are its layer: 0 for a core module, 1 for a component. */
static inline bool module_is_component(const char *header)
{
    return header[6] == 1;
}
