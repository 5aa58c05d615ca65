/* The part of Wasmtime's C API that bx uses, for the major version in library.h. It is declared
 * here so that bx builds without Wasmtime. Handles that bx only passes on are opaque. */
#pragma once

#include "backends/base/error.h"

#include <stddef.h>
#include <stdint.h>

struct wasm_vector {
    size_t size;
    void *data;
};

/* Room for wasmtime_instance_t, wasmtime_func_t or their component counterparts. */
struct wasm_handle {
    uint64_t words[4];
};

/* wasmtime_extern_t, wasmtime_val_t and wasmtime_component_val_t all have this shape. */
struct wasm_tagged {
    uint8_t kind;
    union {
        struct wasm_handle handle;
        int32_t i32;
        bool is_ok;
    } of;
};

enum { WASM_I32 = 0, WASM_EXTERN_FUNC = 0, WASM_COMPONENT_RESULT = 19 };

typedef void *wasm_callback(void *data, void *caller, const struct wasm_tagged *arguments,
                            size_t count, struct wasm_tagged *results, size_t result_count);

/* clang-format off */
#define WASMTIME_FUNCTIONS(X) \
    X(void *, wasm_engine_new, (void)) \
    X(void *, wasm_valtype_new, (uint8_t kind)) \
    X(void, wasm_valtype_vec_new, (struct wasm_vector *out, size_t size, void *const *types)) \
    X(void *, wasm_functype_new, (struct wasm_vector *parameters, struct wasm_vector *results)) \
    X(void, wasm_trap_message, (const void *trap, struct wasm_vector *out)) \
    X(void *, wasi_config_new, (void)) \
    X(bool, wasi_config_set_argv, (void *config, size_t count, const char **argv)) \
    X(bool, wasi_config_set_env, (void *config, size_t count, const char **names, const char **values)) \
    X(void, wasi_config_inherit_stdin, (void *config)) \
    X(void, wasi_config_inherit_stdout, (void *config)) \
    X(void, wasi_config_inherit_stderr, (void *config)) \
    X(bool, wasi_config_preopen_dir, (void *config, const char *host, const char *guest, bool writable)) \
    X(void, wasmtime_error_message, (const void *error, struct wasm_vector *out)) \
    X(bool, wasmtime_error_exit_status, (const void *error, int *status)) \
    X(void *, wasmtime_store_new, (void *engine, void *data, void (*finalizer)(void *))) \
    X(void *, wasmtime_store_context, (void *store)) \
    X(void *, wasmtime_context_set_wasi, (void *context, void *config)) \
    X(void *, wasmtime_module_new, (void *engine, const void *bytes, size_t size, void **out)) \
    X(void *, wasmtime_module_serialize, (void *module, struct wasm_vector *out)) \
    X(void *, wasmtime_module_deserialize_file, (void *engine, const char *path, void **out)) \
    X(void *, wasmtime_linker_new, (void *engine)) \
    X(void, wasmtime_linker_allow_shadowing, (void *linker, bool allow)) \
    X(void *, wasmtime_linker_define_wasi, (void *linker)) \
    X(void *, wasmtime_linker_define_func, (void *linker, const char *module, size_t module_length, \
        const char *name, size_t name_length, const void *type, wasm_callback *callback, void *data, \
        void (*finalizer)(void *))) \
    X(void *, wasmtime_linker_instantiate, (void *linker, void *context, const void *module, \
        struct wasm_handle *instance, void **trap)) \
    X(bool, wasmtime_instance_export_get, (void *context, const struct wasm_handle *instance, \
        const char *name, size_t length, struct wasm_tagged *item)) \
    X(void *, wasmtime_func_call, (void *context, const struct wasm_handle *function, \
        const struct wasm_tagged *arguments, size_t count, struct wasm_tagged *results, \
        size_t result_count, void **trap)) \
    X(void *, wasmtime_component_new, (void *engine, const void *bytes, size_t size, void **out)) \
    X(void *, wasmtime_component_serialize, (void *component, struct wasm_vector *out)) \
    X(void *, wasmtime_component_deserialize_file, (void *engine, const char *path, void **out)) \
    X(void *, wasmtime_component_linker_new, (void *engine)) \
    X(void *, wasmtime_component_linker_add_wasip2, (void *linker)) \
    X(void *, wasmtime_component_linker_instantiate, (void *linker, void *context, \
        const void *component, struct wasm_handle *instance)) \
    X(void *, wasmtime_component_instance_get_export_index, (const struct wasm_handle *instance, \
        void *context, const void *within, const char *name, size_t length)) \
    X(bool, wasmtime_component_instance_get_func, (const struct wasm_handle *instance, void *context, \
        const void *index, struct wasm_handle *function)) \
    X(void *, wasmtime_component_func_call, (const struct wasm_handle *function, void *context, \
        const struct wasm_tagged *arguments, size_t count, struct wasm_tagged *results, \
        size_t result_count))
/* clang-format on */

#define AS_POINTER(result, name, parameters) result(*name) parameters;

struct wasmtime {
    WASMTIME_FUNCTIONS(AS_POINTER)
    void *engine;
};

/* Loads the library and makes an engine. */
bool wasmtime_load(struct wasmtime *wasmtime, const char *path, struct error *error);
/* Fails unless it is the major version that these declarations are for. */
bool wasmtime_check_version(const struct wasmtime *wasmtime, struct error *error);
