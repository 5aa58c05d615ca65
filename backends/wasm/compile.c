/* Compiles a module in a jail that holds nothing else, and has limits of its own. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/wasm/cache.h"
#include "backends/wasm/internal.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static void run_compiler(struct wasm *wasm, const struct jail *wanted, int input,
                         struct result *compiled)
{
    struct arena *arena = wasm->arena;
    const struct policy policy = {.uid = wanted->plan->policy->uid,
                                  .gid = wanted->plan->policy->gid,
                                  .seccomp_strict = true,
                                  .workspace = WORKSPACE_NONE,
                                  .memory_bytes = 4 * GIB,
                                  .pids = 1024,
                                  .disk_bytes = MIB,
                                  .timeout_ms = 600000,
                                  .output_bytes = KIB};
    struct command command = {
        .argv = wanted->options->only_command->argv, .capture = true, .no_input = true};
    if (isatty(STDERR_FILENO))
        command.progress =
            text_format(arena, "compiling %.40s", text_printable(arena, path_name(wasm->name)));
    const struct sandbox_options options = {.id = wanted->options->id,
                                            .only_command = &command,
                                            .launcher_argv = wanted->options->launcher_argv};
    const struct plan *plan = plan_for_policy(arena, &policy, &wasm_backend, &compiled->error);
    struct jail jail;
    if (!plan)
        return;
    jail_init(&jail, plan, &options, NULL);
    if (engine_launch(wasm, &jail, input, wasm->code, compiled) &&
        engine_exec_compiler(&jail, compiled))
        engine_wait(wasm, &jail, compiled);
    jail_destroy(&jail, compiled);
}

static void explain_failure(const struct wasm *wasm, const struct result *compiled,
                            struct result *result)
{
    result->error = compiled->error;
    if (compiled->status == STATUS_NOT_EXECUTABLE)
        result->status = compiled->status;
    else if (compiled->status != STATUS_ERROR && !result_take_interruption(result, compiled))
        error_set(
            &result->error, "cannot compile %s: the compiler %s", wasm->name,
            *compiled->error.message
                ? text_format(wasm->arena, "was %s", compiled->error.message)
                : text_format(wasm->arena, "ended with status %d", result_exit_code(compiled)));
}

bool module_compile(struct wasm *wasm, const struct jail *wanted, struct result *result)
{
    const int seals = F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL;
    struct result compiled = {.status = STATUS_ERROR};
    struct stat info;
    auto_fd input = memfd_create("module", MFD_CLOEXEC);
    wasm->cached = NULL;
    wasm->code = memfd_create("code", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (input < 0 || wasm->code < 0 || !fd_write_all(input, wasm->bytes, wasm->size))
        return fail_errno(&result->error, "cannot hand the module to the compiler");
    run_compiler(wasm, wanted, input, &compiled);
    if (result_exit_code(&compiled) != 0) {
        explain_failure(wasm, &compiled, result);
        return false;
    }
    void *code = fcntl(wasm->code, F_ADD_SEALS, seals) < 0 || fstat(wasm->code, &info) < 0
                     ? MAP_FAILED
                     : mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, wasm->code, 0);
    if (code == MAP_FAILED)
        return fail_errno(&result->error, "cannot read the compiled module");
    /* Without a cache the run goes ahead, and the next one compiles again. */
    cache_add(wasm->store, wasm->key, code, (size_t)info.st_size);
    munmap(code, (size_t)info.st_size);
    return true;
}
