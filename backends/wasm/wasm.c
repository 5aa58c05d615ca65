/* The WebAssembly backend. A module is compiled in one jail, once, and runs in another. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/store.h"
#include "backends/runtime/jail/sandbox.h"
#include "backends/wasm/cache.h"
#include "backends/wasm/internal.h"
#include "backends/wasm/protocol.h"

#define NO_SOCKETS(what) "a WebAssembly module has no sockets, so " what " cannot be granted"
#define RUN_NATIVE "take the grant out, or run a native build of the program"

/* Another run can evict an entry of the cache at any time until it is mounted. */
static bool was_evicted(const struct wasm *wasm, const struct jail *jail,
                        const struct result *result)
{
    return wasm->cached && !jail->built && result->status == STATUS_ERROR &&
           !path_exists(wasm->cached);
}

static bool compile_and_launch(struct wasm *wasm, struct jail *jail, struct result *result)
{
    return module_compile(wasm, jail, result) && engine_launch(wasm, jail, wasm->code, -1, result);
}

/* Starts afresh after the cached code has proved unusable. */
static bool recompile(struct wasm *wasm, struct jail *jail, const struct result *before,
                      struct result *result)
{
    jail_destroy(jail, result);
    *result = *before;
    return compile_and_launch(wasm, jail, result);
}

static bool create(struct sandbox *sandbox, struct result *result)
{
    struct jail *jail = &sandbox->jail;
    struct wasm *wasm = sandbox->state = arena_alloc(jail->arena, sizeof *wasm);
    *wasm = (struct wasm){.arena = jail->arena,
                          .name = jail->options->only_command->argv[0],
                          .store = -1,
                          .code = -1,
                          .reports = -1};
    if (!module_read(wasm, jail->plan->module, result) ||
        !library_find(&wasm->library, wasm->arena, &result->error))
        return false;
    wasm->store = store_open(wasm->arena, USER_CACHE, CACHE_STORE);
    wasm->key = cache_key(wasm->arena, &wasm->library, wasm->bytes, wasm->size);
    wasm->cached = cache_find(wasm->arena, wasm->store, wasm->key);
    if (!wasm->cached)
        return compile_and_launch(wasm, jail, result);
    const struct result before = *result;
    return engine_launch(wasm, jail, -1, -1, result) ||
           (was_evicted(wasm, jail, result) && recompile(wasm, jail, &before, result));
}

static bool exec(struct sandbox *sandbox, const struct command *command, struct result *result)
{
    (void)command; /* it is the sandbox's only one */
    struct wasm *wasm = sandbox->state;
    struct jail *jail = &sandbox->jail;
    const struct result before = *result;
    return engine_exec_module(wasm, jail, result) ||
           (was_evicted(wasm, jail, result) && recompile(wasm, jail, &before, result) &&
            engine_exec_module(wasm, jail, result));
}

static void wait_for_module(struct sandbox *sandbox, struct result *result)
{
    struct wasm *wasm = sandbox->state;
    struct jail *jail = &sandbox->jail;
    const struct result before = *result;
    bool damaged = !engine_wait(wasm, jail, result) && wasm->cached;
    if ((damaged || was_evicted(wasm, jail, result)) && recompile(wasm, jail, &before, result) &&
        engine_exec_module(wasm, jail, result))
        engine_wait(wasm, jail, result);
}

static void release(struct sandbox *sandbox)
{
    struct wasm *wasm = sandbox->state;
    fd_close(&wasm->store);
    fd_close(&wasm->code);
    fd_close(&wasm->reports);
}

const struct backend wasm_backend = {
    .name = "wasm",
    .contains_untrusted = true,
    .modules = &(const struct module_format){"a WebAssembly module", ".wasm", {0, 'a', 's', 'm'}},
    .features = {[FEATURE_IMAGE] = {.refusal = "a WebAssembly module has no root file system, so "
                                               "it cannot use an image",
                                    .remedy = "pass --image none"},
                 [FEATURE_SOCKET] = {.refusal = NO_SOCKETS("--socket"), .remedy = RUN_NATIVE},
                 [FEATURE_NETWORK] = {.refusal = NO_SOCKETS("a network"), .remedy = RUN_NATIVE},
                 [FEATURE_LIVE] =
                     {.refusal =
                          "the wasm backend runs one module and ends, so it has no live sandboxes",
                      .remedy = "use bx run --keep and --from, or another --backend"}},
    .create = create,
    .exec = exec,
    .wait = wait_for_module,
    .release = release,
    .check = wasm_check,
    .subcommands = (const struct hidden_subcommand[]){{WASM_SUBCOMMAND, wasm_main}, {NULL, NULL}},
};
