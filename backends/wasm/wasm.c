/* The WebAssembly backend. A module is compiled in one jail, once, and run in another. bx itself
 * only hashes its bytes. */
#include "backends/api/backend.h"
#include "backends/api/module.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/store.h"
#include "backends/runtime/jail/jail.h"
#include "backends/runtime/protocol.h"
#include "backends/wasm/cache.h"
#include "backends/wasm/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define LARGEST_MODULE (256 * MIB)

struct wasm {
    struct engine engine;
    const struct job *job;
    struct library library;
    const char *bytes; /* the module's */
    size_t size;
    int store;
    const char *key;
    const char *cached; /* the compiled code: a file in the cache, */
    int code;           /* or failing that an anonymous one */
    bool compiling;
    bool bad_code;
};

/* The directories that the module may open: those of the view that are the user's or empty. */
static bool list_directories(const struct plan *plan, struct strings *argv, struct error *error)
{
    struct strings listed = {0};
    for_each (mount, &plan->mounts) {
        bool file = mount->source && !S_ISDIR(mount->info.st_mode);
        /* WASI grants only directories. In the jail, a file's holds nothing else of the user's. */
        const char *directory = file ? path_parent(plan->arena, mount->target) : mount->target;
        if (mount->kind == MOUNT_SYSTEM || strings_contain(&listed, directory) ||
            text_in_list(directory, "/var/tmp /dev/shm", ' '))
            continue;
        if (text_equal(directory, "/")) {
            error_set(error, "a module cannot be granted a file at the root, as %s", mount->target);
            return fail_advising(error, "put it in a directory, such as /data%s", mount->target);
        }
        vector_push(plan->arena, &listed, directory);
        vector_push(plan->arena, argv, directory);
    }
    return true;
}

static bool configure(struct engine *engine, struct jail *jail, struct error *error)
{
    struct wasm *wasm = (struct wasm *)engine;
    struct plan *plan = &jail->plan;
    struct arena *arena = plan->arena;
    struct strings argv = text_split(arena, ENGINE_SELF " " WASM_SUBCOMMAND, " ");
    vector_push(arena, &argv,
                wasm->compiling                    ? "compile"
                : module_is_component(wasm->bytes) ? "component"
                                                   : "module");
    if (!wasm->compiling) {
        vector_push(arena, &argv,
                    wasm->cached ? WASM_CODE : text_format(arena, "%s", fd_name(WASM_INPUT).path));
        if (!list_directories(plan, &argv, error) ||
            (wasm->cached && !engine_show(plan, wasm->cached, WASM_CODE, error)))
            return false;
        plan_add_file(plan, WASM_TOP WORK_DIRECTORY "/.keep", "");
        vector_push(arena, &argv, "--");
        for (const char *const *argument = wasm->job->argv; *argument; argument++)
            vector_push(arena, &argv, *argument);
        /* The module's variables are not the engine's: LD_PRELOAD, say, must not act on it. */
        vector_push(arena, &plan->environment, text_format(arena, "PWD=%s", plan->cwd));
        for_each (variable, &plan->environment)
            *variable = text_format(arena, WASM_VARIABLE "%s", *variable);
    }
    jail->argv = argv.items;
    jail->environment = plan->environment.items;
    return engine_show_self(plan, error) &&
           engine_show(plan, wasm->library.path, WASM_LIBRARY, error);
}

static void take_report(struct wasm *wasm, const struct message *report, struct result *result)
{
    struct error *error = &result->error;
    if (report->type == REPORT_TRAPPED) {
        result->status = STATUS_SIGNALED;
        result->signal = SIGABRT;
        result->trap = text_format(wasm->job->arena, "%s", report->first);
        return;
    }
    result->status = report->number == WASM_BAD_MODULE ? STATUS_NOT_EXECUTABLE : STATUS_ERROR;
    wasm->bad_code = report->number == WASM_BAD_CODE;
    error_set(error, "%s", report->first);
    if (report->number == WASM_BAD_LIBRARY) {
        error_prefix(error, "cannot use %s", wasm->library.path);
        error_advise(error, WASMTIME_REMEDY);
    } else {
        error_prefix(error, "cannot run %s", wasm->job->argv[0]);
    }
}

static bool run_engine(struct wasm *wasm, const struct job *job, int input, int output,
                       struct result *result)
{
    auto_fd ours = -1;
    auto_fd theirs = -1;
    if (!channel_open(&ours, &theirs, &result->error))
        return false;
    /* Wasmtime does file and stream I/O on threads of its own. */
    wasm->engine = (struct engine){.name = "Wasmtime",
                                   .configure = configure,
                                   .extra_memory = 16 * MIB,
                                   .extra_tasks = 64,
                                   .descriptors = {theirs, input, output},
                                   .descriptor_count = output >= 0  ? 3
                                                       : input >= 0 ? 2
                                                                    : 1};
    if (!jail_run(job, wasm_backend.name, &wasm->engine, result))
        return false;
    struct message report;
    fd_close(&theirs);
    if (result->status == STATUS_EXITED && fcntl(ours, F_SETFL, O_NONBLOCK) == 0 &&
        channel_receive(ours, &report, NULL) > 0)
        take_report(wasm, &report, result);
    return true;
}

/* The compiler sees nothing but the module, and has limits of its own. */
static bool run_compiler(struct wasm *wasm, int input, struct result *result)
{
    const struct job *wanted = wasm->job;
    struct policy policy = {.uid = wanted->policy->uid,
                            .gid = wanted->policy->gid,
                            .seccomp_strict = true,
                            .workspace = WORKSPACE_NONE,
                            .memory_bytes = 4 * GIB,
                            .pids = 1024,
                            .disk_bytes = MIB,
                            .timeout_ms = 600000,
                            .output_bytes = KIB};
    struct job job = {.arena = wanted->arena,
                      .policy = &policy,
                      .id = wanted->id,
                      .argv = wanted->argv,
                      .capture = true,
                      .no_input = true,
                      .launcher_argv = wanted->launcher_argv};
    if (isatty(STDERR_FILENO))
        job.progress = text_format(job.arena, "compiling %.40s",
                                   text_printable(job.arena, path_name(job.argv[0])));
    struct result compiled = {.status = STATUS_ERROR};
    wasm->compiling = true;
    bool ran = run_engine(wasm, &job, input, wasm->code, &compiled);
    wasm->compiling = false;
    if (ran && result_exit_code(&compiled) == 0)
        return true;
    result->error = compiled.error;
    if (ran && compiled.status == STATUS_NOT_EXECUTABLE) {
        result->status = compiled.status;
    } else if (ran && compiled.status != STATUS_ERROR &&
               !result_take_interruption(result, &compiled)) {
        error_set(&result->error, "cannot compile %s: the compiler %s", job.argv[0],
                  *compiled.error.message ? text_format(job.arena, "was %s", compiled.error.message)
                                          : text_format(job.arena, "ended with status %d",
                                                        result_exit_code(&compiled)));
    }
    return false;
}

static bool compile(struct wasm *wasm, struct result *result)
{
    const int seals = F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL;
    auto_fd input = memfd_create("module", MFD_CLOEXEC);
    fd_close(&wasm->code);
    wasm->code = memfd_create("code", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (input < 0 || wasm->code < 0 || !fd_write_all(input, wasm->bytes, wasm->size))
        return fail_errno(&result->error, "cannot hand the module to the compiler");
    if (!run_compiler(wasm, input, result))
        return false;
    struct stat info;
    void *code = fcntl(wasm->code, F_ADD_SEALS, seals) < 0 || fstat(wasm->code, &info) < 0
                     ? MAP_FAILED
                     : mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, wasm->code, 0);
    if (code == MAP_FAILED)
        return fail_errno(&result->error, "cannot read the compiled module");
    /* Without a cache the run goes ahead, and the next one compiles again. */
    cache_add(wasm->store, wasm->key, code, (size_t)info.st_size);
    munmap(code, (size_t)info.st_size);
    wasm->cached = NULL;
    return true;
}

/* It is read once, so that what is hashed is what is compiled. */
static bool read_module(struct wasm *wasm, struct result *result)
{
    const char *name = wasm->job->argv[0];
    const char *path = module_find(wasm->job);
    struct error *error = &result->error;
    struct stat info;
    result->status = path ? STATUS_NOT_EXECUTABLE : STATUS_NOT_FOUND;
    if (!path)
        return fail(error, "%s: module not found", name);
    auto_fd file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, &info) < 0)
        return fail_errno(error, "cannot read %s", name);
    if (!module_is_wasm(path)) {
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
    char *bytes = arena_alloc(wasm->job->arena, wasm->size + MODULE_HEADER);
    if (read(file, bytes, wasm->size) != info.st_size || !module_has_magic(bytes))
        return fail(error, "cannot run %s: it changed while it was read", name);
    wasm->bytes = bytes;
    result->status = STATUS_ERROR;
    return true;
}

static bool check_policy(const struct policy *policy, struct error *error)
{
    bool socket = false;
    if (policy->image) {
        error_set(error, "a WebAssembly module has no root file system, so it cannot use an image");
        return fail_advising(error, "pass --image none");
    }
    for_each (grant, &policy->grants)
        socket |= grant->kind == GRANT_SOCKET;
    if (policy->network == NETWORK_NONE && policy->published.count == 0 && !socket)
        return true;
    error_set(error, "a WebAssembly module has no sockets, so %s cannot be granted",
              socket ? "--socket" : "a network");
    return fail_advising(error, "take the grant out, or run a native build of the program");
}

static bool compile_and_run(struct wasm *wasm, struct result *result)
{
    struct policy policy = *wasm->job->policy;
    struct job job = *wasm->job;
    policy.toolchains = policy.package_caches = false;
    job.policy = &policy;
    wasm->key = cache_key(job.arena, &wasm->library, wasm->bytes, wasm->size);
    wasm->cached = cache_find(job.arena, wasm->store, wasm->key);
    if (wasm->cached) {
        struct result untouched = *result;
        bool ran = run_engine(wasm, &job, -1, -1, result);
        /* Nothing of the module has run yet if its entry was damaged, or has just been evicted. */
        if (!wasm->bad_code && (ran || path_exists(wasm->cached)))
            return ran;
        *result = untouched;
    }
    if (!compile(wasm, result))
        return result->status != STATUS_ERROR;
    return run_engine(wasm, &job, wasm->code, -1, result);
}

static bool run_wasm(const struct job *job, struct result *result)
{
    struct wasm wasm = {.job = job, .code = -1};
    if (!read_module(&wasm, result))
        return result->status != STATUS_ERROR;
    if (!check_policy(job->policy, &result->error) ||
        !library_find(&wasm.library, job->arena, &result->error))
        return false;
    wasm.store = store_open(job->arena, USER_CACHE, CACHE_STORE);
    bool ran = compile_and_run(&wasm, result);
    fd_close(&wasm.store);
    fd_close(&wasm.code);
    return ran;
}

const struct backend wasm_backend = {.name = "wasm", .run = run_wasm};
