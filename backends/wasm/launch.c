/* Puts Wasmtime in a jail, starts it, and takes its report. protocol.h has its command line. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/units.h"
#include "backends/wasm/internal.h"
#include "backends/wasm/protocol.h"

#include <fcntl.h>

bool engine_launch(struct wasm *wasm, struct jail *jail, int input, int output,
                   struct result *result)
{
    struct error *error = &result->error;
    auto_fd theirs = -1;
    fd_close(&wasm->reports);
    if (!channel_open(&wasm->reports, &theirs, error))
        return false;
    /* Wasmtime does file and stream I/O on threads of its own. */
    const struct engine engine = {.name = "Wasmtime",
                                  .extra_memory = 16 * MIB,
                                  .extra_tasks = 64,
                                  .takes_caller_pipes = true,
                                  .descriptors = {theirs, input, output},
                                  .descriptor_count = 1U + (input >= 0) + (output >= 0)};
    if (!jail_open(jail, &engine, result))
        return false;
    rootfs_add_file(&jail->root, WASM_TOP WORK_DIRECTORY "/.keep", "", 0);
    return (!wasm->cached || rootfs_add_bind(&jail->root, wasm->cached, WASM_CODE, error)) &&
           rootfs_add_self(&jail->root, error) &&
           rootfs_add_bind(&jail->root, wasm->library.path, WASM_LIBRARY, error) &&
           jail_launch(jail, result);
}

static bool exec(struct jail *jail, struct strings argv, struct strings environment,
                 struct result *result)
{
    if (!jail_open_streams(jail, jail->options->only_command, result))
        return false;
    struct process process = jail_command_process(jail);
    process.argv = argv;
    process.environment = environment;
    return jail_send_process(jail, &process, EXEC_OWN_PROGRAM, result);
}

bool engine_exec_compiler(struct jail *jail, struct result *result)
{
    return exec(jail, text_split(jail->arena, ENGINE_SELF " " WASM_SUBCOMMAND " compile", " "),
                jail->plan->environment, result);
}

/* Appends the directories that the module may open: the mounts that are the user's, or empty. */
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

/* The module's variables get a prefix, so that one such as LD_PRELOAD cannot act on the engine. */
static struct strings prefixed_environment(const struct plan *plan)
{
    struct arena *arena = plan->arena;
    struct strings environment = {0};
    for_each (variable, &plan->environment)
        vector_push(arena, &environment, text_format(arena, WASM_VARIABLE "%s", *variable));
    vector_push(arena, &environment, text_format(arena, WASM_VARIABLE "PWD=%s", plan->cwd));
    return environment;
}

bool engine_exec_module(const struct wasm *wasm, struct jail *jail, struct result *result)
{
    struct arena *arena = jail->arena;
    struct strings argv = text_split(arena, ENGINE_SELF " " WASM_SUBCOMMAND, " ");
    vector_push(arena, &argv, module_is_component(wasm->bytes) ? "component" : "module");
    vector_push(arena, &argv,
                wasm->cached ? WASM_CODE : text_format(arena, "%s", fd_name(WASM_INPUT).path));
    if (!list_directories(jail->plan, &argv, &result->error))
        return false;
    vector_push(arena, &argv, "--");
    for (const char *const *argument = jail->options->only_command->argv; *argument; argument++)
        vector_push(arena, &argv, *argument);
    return exec(jail, argv, prefixed_environment(jail->plan), result);
}

static void take_report(const struct wasm *wasm, const struct message *report,
                        struct result *result)
{
    struct error *error = &result->error;
    if (report->type == REPORT_TRAPPED) {
        result->status = STATUS_SIGNALED;
        result->signal = SIGABRT;
        result->trap = text_format(wasm->arena, "%s", report->first);
        return;
    }
    result->status = report->number == WASM_BAD_MODULE ? STATUS_NOT_EXECUTABLE : STATUS_ERROR;
    error_set(error, "%s", report->first);
    if (report->number == WASM_BAD_LIBRARY) {
        error_prefix(error, "cannot use %s", wasm->library.path);
        error_advise(error, WASMTIME_REMEDY);
    } else {
        error_prefix(error, "cannot run %s", wasm->name);
    }
}

bool engine_wait(struct wasm *wasm, struct jail *jail, struct result *result)
{
    struct message report;
    jail_wait(jail, result);
    if (result->status != STATUS_EXITED || fcntl(wasm->reports, F_SETFL, O_NONBLOCK) < 0 ||
        channel_receive(wasm->reports, &report, NULL) <= 0)
        return true;
    take_report(wasm, &report, result);
    return report.type == REPORT_TRAPPED || report.number != WASM_BAD_CODE;
}
