/* The WebAssembly engine, which is bx itself running inside the jail. It exits as soon as it is
 * done, so it frees nothing. */
#include "backends/base/fd.h"
#include "backends/wasm/internal.h"
#include "backends/wasm/protocol.h"
#include "backends/wasm/wasmtime.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define NOT_OFFERED "it needs what bx does not offer"

struct engine_run {
    struct arena *arena;
    struct wasmtime api;
    void *context;
};

static _Noreturn void exit_with_failure(enum wasm_failure failure, const char *text)
{
    struct message report = {.type = REPORT_FAILED, .number = failure};
    snprintf(report.first, sizeof report.first, "%s", text);
    channel_send(WASM_REPORT, &report);
    _exit(EXIT_BX_ERROR);
}

/* Wasmtime's messages run over many lines, from the outermost context down to the cause. This
 * gives them on one line, with a backtrace cut down to its innermost frames and put last. */
static const char *one_line(struct arena *arena, struct wasm_vector message)
{
    struct strings lines = text_split(arena, text_copy(arena, message.data, message.size), "\n");
    struct builder causes = {.arena = arena};
    struct builder frames = {.arena = arena};
    int frame_count = 0;
    for_each (raw, &lines) {
        const char *line = text_trim(arena, *raw, strlen(*raw));
        const char *function = strstr(line, " - ");
        size_t digits = strspn(line, "0123456789");
        bool numbered = digits > 0 && line[digits] == ':';
        if (numbered && function && strstr(line, "0x")) {
            if (frame_count++ < 4)
                builder_format(&frames, "%s%s", frames.length ? ", called by " : " in ",
                               strchr(function, '!') ? strchr(function, '!') + 1 : function + 3);
        } else if (*line && !text_equal(line, "Caused by:") && !strstr(line, "wasm backtrace") &&
                   !text_after(line, "note: ") && !text_after(line, "at ")) {
            line += numbered ? digits + 1 + strspn(line + digits + 1, " ") : 0;
            builder_format(&causes, "%s%s", causes.length ? ": " : "",
                           text_after(line, "wasm trap: ") ? text_after(line, "wasm trap: ")
                                                           : line);
        }
    }
    return text_format(arena, "%s%s", builder_text(&causes), builder_text(&frames));
}

static const char *error_text(const struct engine_run *run, void *error)
{
    struct wasm_vector message;
    run->api.wasmtime_error_message(error, &message);
    return one_line(run->arena, message);
}

/* Exits with a report if a call to Wasmtime returned an error. */
static void check(const struct engine_run *run, void *error, enum wasm_failure failure,
                  const char *doing)
{
    if (error)
        exit_with_failure(failure,
                          text_format(run->arena, "%s: %s", doing, error_text(run, error)));
}

/* Ends the process if the module's own code has ended in an exit or a trap. */
static void check_execution(const struct engine_run *run, void *error, void *trap)
{
    int status;
    struct wasm_vector message;
    if (error && run->api.wasmtime_error_exit_status(error, &status))
        _exit(status);
    if (!error && !trap)
        return;
    if (trap)
        run->api.wasm_trap_message(trap, &message);
    channel_send_text(WASM_REPORT, REPORT_TRAPPED,
                      trap ? one_line(run->arena, message) : error_text(run, error));
    _exit(EXIT_BX_ERROR);
}

/* An error from the module's own code starts with a backtrace. Any other error means that the host
 * failed, or that the module's imports or exports are wrong, which `mismatch` describes. */
static void check_call(const struct engine_run *run, void *error, void *trap, const char *mismatch)
{
    struct wasm_vector message = {0};
    if (error)
        run->api.wasmtime_error_message(error, &message);
    const char *text = error ? text_copy(run->arena, message.data, message.size) : "";
    if (error && !text_after(text, "error while executing")) {
        if (text_after(text, "mmap failed"))
            check(run, error, WASM_FAULT, "no address space for it (see: ulimit -v)");
        check(run, error, WASM_BAD_MODULE, mismatch);
    }
    check_execution(run, error, trap);
}

static void compile(const struct engine_run *run)
{
    const struct wasmtime *api = &run->api;
    struct error error;
    struct stat info;
    if (!wasmtime_check_version(api, &error))
        exit_with_failure(WASM_BAD_LIBRARY, error.message);
    const char *bytes = fstat(WASM_INPUT, &info) < 0 ? MAP_FAILED
                                                     : mmap(NULL, (size_t)info.st_size, PROT_READ,
                                                            MAP_PRIVATE, WASM_INPUT, 0);
    if (bytes == MAP_FAILED)
        exit_with_failure(WASM_FAULT, "the compiler cannot read it");
    bool component = module_is_component(bytes);
    void *compiled = NULL;
    struct wasm_vector code;
    check(run,
          (component ? api->wasmtime_component_new : api->wasmtime_module_new)(
              api->engine, bytes, (size_t)info.st_size, &compiled),
          WASM_BAD_MODULE, "it is damaged, or not valid WebAssembly");
    check(run,
          (component ? api->wasmtime_component_serialize : api->wasmtime_module_serialize)(compiled,
                                                                                           &code),
          WASM_FAULT, "its code cannot be saved");
    if (!fd_write_all(WASM_OUTPUT, code.data, code.size))
        exit_with_failure(WASM_FAULT, "its code cannot be saved");
}

static void pass_environment(const struct engine_run *run, void *config)
{
    struct strings names = {0};
    struct strings values = {0};
    for (char **variable = environ; *variable; variable++) {
        const char *name = text_after(*variable, WASM_VARIABLE);
        const char *sign = name ? strchr(name, '=') : NULL;
        if (sign) {
            vector_push(run->arena, &names, text_copy(run->arena, name, (size_t)(sign - name)));
            vector_push(run->arena, &values, sign + 1);
        }
    }
    if (names.count > 0 &&
        !run->api.wasi_config_set_env(config, names.count, names.items, values.items))
        exit_with_failure(WASM_FAULT, "WASI takes only variables that are UTF-8");
}

/* Every directory is preopened as writable. The jail's mounts decide what can be written, as on the
 * other backends. */
static void set_up_wasi(struct engine_run *run, char **directories)
{
    const struct wasmtime *api = &run->api;
    void *config = api->wasi_config_new();
    /* wasi-libc treats "/" and "." as the same name, and the later one wins. Go tells them
     * apart. */
    if (!api->wasi_config_preopen_dir(config, WASM_TOP, "/", false) ||
        !api->wasi_config_preopen_dir(config, ".", ".", true))
        exit_with_failure(WASM_FAULT, "the starting directory cannot be opened");
    /* A directory that cannot be preopened, such as an alias whose name is not UTF-8, is left
     * out. */
    for (; *directories && !text_equal(*directories, "--"); directories++)
        api->wasi_config_preopen_dir(config, *directories, *directories, true);
    size_t count = 0;
    while (*directories && directories[count + 1])
        count++;
    if (!api->wasi_config_set_argv(config, count, (const char **)directories + 1))
        exit_with_failure(WASM_FAULT, "WASI takes only arguments that are UTF-8");
    pass_environment(run, config);
    api->wasi_config_inherit_stdin(config);
    api->wasi_config_inherit_stdout(config);
    api->wasi_config_inherit_stderr(config);
    run->context = api->wasmtime_store_context(api->wasmtime_store_new(api->engine, NULL, NULL));
    check(run, api->wasmtime_context_set_wasi(run->context, config), WASM_FAULT,
          "cannot set up WASI");
}

static void *exit_with(void *data, void *caller, const struct wasm_tagged *arguments, size_t count,
                       struct wasm_tagged *results, size_t result_count)
{
    (void)data, (void)caller, (void)count, (void)results, (void)result_count;
    _exit(arguments[0].of.i32);
}

/* Replaces Wasmtime's proc_exit, which turns any status from 126 up into a trap. */
static void define_exit(const struct engine_run *run, void *linker)
{
    static const char wasi[] = "wasi_snapshot_preview1";
    static const char name[] = "proc_exit";
    const struct wasmtime *api = &run->api;
    struct wasm_vector parameters;
    struct wasm_vector results = {0};
    api->wasm_valtype_vec_new(&parameters, 1, (void *[]){api->wasm_valtype_new(WASM_I32)});
    api->wasmtime_linker_allow_shadowing(linker, true);
    check(run,
          api->wasmtime_linker_define_func(linker, wasi, strlen(wasi), name, strlen(name),
                                           api->wasm_functype_new(&parameters, &results), exit_with,
                                           NULL, NULL),
          WASM_FAULT, "cannot set up WASI");
}

static int run_module(const struct engine_run *run, const char *path)
{
    const struct wasmtime *api = &run->api;
    void *module = NULL;
    void *trap = NULL;
    struct wasm_handle instance;
    struct wasm_tagged start;
    check(run, api->wasmtime_module_deserialize_file(api->engine, path, &module), WASM_BAD_CODE,
          "its code cannot be loaded");
    void *linker = api->wasmtime_linker_new(api->engine);
    check(run, api->wasmtime_linker_define_wasi(linker), WASM_FAULT, "cannot set up WASI");
    define_exit(run, linker);
    void *error = api->wasmtime_linker_instantiate(linker, run->context, module, &instance, &trap);
    check_call(run, error, trap, NOT_OFFERED);
    if (!api->wasmtime_instance_export_get(run->context, &instance, "_start", strlen("_start"),
                                           &start) ||
        start.kind != WASM_EXTERN_FUNC)
        exit_with_failure(WASM_BAD_MODULE,
                          "it exports no _start, so it is a library and not a WASI command");
    error = api->wasmtime_func_call(run->context, &start.of.handle, NULL, 0, NULL, 0, &trap);
    check_call(run, error, trap, "its _start is not a WASI command's");
    return 0;
}

static int run_component(const struct engine_run *run, const char *path)
{
    /* Wasmtime matches any 0.2.x to this. */
    static const char interface[] = "wasi:cli/run@0.2.0";
    const struct wasmtime *api = &run->api;
    void *component = NULL;
    struct wasm_handle instance;
    struct wasm_handle function;
    struct wasm_tagged outcome = {0};
    check(run, api->wasmtime_component_deserialize_file(api->engine, path, &component),
          WASM_BAD_CODE, "its code cannot be loaded");
    void *linker = api->wasmtime_component_linker_new(api->engine);
    check(run, api->wasmtime_component_linker_add_wasip2(linker), WASM_FAULT, "cannot set up WASI");
    check_call(
        run, api->wasmtime_component_linker_instantiate(linker, run->context, component, &instance),
        NULL, NOT_OFFERED);
    void *index = api->wasmtime_component_instance_get_export_index(&instance, run->context, NULL,
                                                                    interface, strlen(interface));
    if (index)
        index = api->wasmtime_component_instance_get_export_index(&instance, run->context, index,
                                                                  "run", strlen("run"));
    if (!index ||
        !api->wasmtime_component_instance_get_func(&instance, run->context, index, &function))
        exit_with_failure(WASM_BAD_MODULE,
                          "it exports no wasi:cli/run of version 0.2, so it is not a command");
    check_execution(
        run, api->wasmtime_component_func_call(&function, run->context, NULL, 0, &outcome, 1),
        NULL);
    return outcome.kind == WASM_COMPONENT_RESULT && outcome.of.is_ok ? 0 : 1;
}

int wasm_main(struct arena *arena, char **arguments)
{
    struct engine_run run = {.arena = arena};
    struct error error;
    if (!arguments[0] || !wasmtime_load(&run.api, WASM_LIBRARY, &error))
        exit_with_failure(WASM_BAD_LIBRARY, arguments[0] ? error.message : "no action");
    if (!arguments[1]) {
        compile(&run);
        _exit(0);
    }
    set_up_wasi(&run, arguments + 2);
    _exit((text_equal(arguments[0], "component") ? run_component : run_module)(&run, arguments[1]));
}
