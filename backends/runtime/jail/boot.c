/* The supervisor's work before there is a command: it waits for the root, and starts an engine. */
#include "backends/base/fd.h"
#include "backends/runtime/jail/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#define FIRST_BOOT_INSPECTION (200 * MILLISECOND)

const char *jail_too_slow(const struct jail *jail)
{
    return text_format(jail->arena, "%s takes too long to start the sandbox",
                       jail->engine.name ? jail->engine.name : "init");
}

static bool await(struct jail *jail, int fd, int64_t deadline, const char *if_late,
                  struct result *result)
{
    enum { AWAITED, INIT, SIGNALS, CANCEL, LOG };
    struct pollfd waits[LOG + 2] = {[AWAITED] = {fd, POLLIN, 0},
                                    [INIT] = {jail->channel, POLLIN, 0},
                                    [SIGNALS] = {jail->signals, POLLIN, 0},
                                    [CANCEL] = {jail->cancel, POLLIN, 0}};
    /* An engine can wait for ever for a part of it that was killed at the memory limit. */
    int64_t inspection = jail->built ? clock_now() + FIRST_BOOT_INSPECTION : NEVER;
    while (!jail->ended) {
        output_prepare(&jail->log.output, waits + LOG);
        if (poll(waits, COUNT_OF(waits), clock_poll_timeout(MIN(deadline, inspection))) < 0 &&
            errno != EINTR)
            return fail_errno(&result->error, "cannot wait for the sandbox");
        if (waits[AWAITED].revents)
            return true;
        output_relay(&jail->log.output, waits + LOG);
        if (waits[INIT].revents && !reports_receive_from_init(jail, result))
            return false;
        if (waits[SIGNALS].revents && !jail->ended)
            signals_handle(jail, result);
        if (!jail->ended && (waits[CANCEL].revents || clock_now() >= deadline))
            return fail(&result->error, "%s", if_late);
        if (!jail->ended && clock_now() >= inspection) {
            struct inspection found = limits_inspect(&jail->limits);
            jail->ended = found.out_of_memory;
            inspection = found.next;
        }
    }
    /* An engine that has died as it started may have hit a limit. */
    jail_conclude(jail, result);
    return false;
}

bool jail_await(struct jail *jail, int fd, int64_t deadline, const char *if_late,
                struct result *result)
{
    jail->ended = !await(jail, fd, deadline, if_late, result);
    return !jail->ended;
}

/* The hook may wait long for its input, and nothing runs yet that a signal could be passed on to.
 * So signals act on bx meanwhile. */
static bool run_hook(struct jail *jail, struct error *error)
{
    struct run_hooks *hooks = jail->options->hooks;
    struct sandbox_fs *fs = &jail->fs;
    bool trusted = jail->identity.role == BUILD_AS_ROOT;
    sigset_t blocked;
    fs->opaque_attribute = trusted ? "trusted.overlay.opaque" : "user.overlay.opaque";
    fs->origin_attribute = trusted ? "trusted.overlay.origin" : "user.overlay.origin";
    fs->user = identity_on_host(&jail->identity);
    if ((fs->root = fcntl(jail->handles[HANDLE_ROOT], F_DUPFD_CLOEXEC, 3)) < 0 ||
        (fs->disk = fcntl(jail->handles[HANDLE_DISK], F_DUPFD_CLOEXEC, 3)) < 0)
        return fail_errno(error, "cannot hold on to the sandbox's files");
    sigprocmask(SIG_SETMASK, &jail->caller_mask, &blocked);
    jail->hooks_ran = hooks->before(hooks, fs, error);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    return jail->hooks_ran;
}

bool jail_take_built(struct jail *jail, const struct message *ready, struct result *result)
{
    auto_fd report = fd_take(&jail->handles[HANDLE_DATA]);
    if (report >= 0 &&
        !mount_report_read(&jail->mounts, (struct packed){report, ready->count}, jail->arena))
        return reports_fail_malformed(&result->error);
    jail->fs.private_devices = jail->mounts.private_devices;
    jail->copied = ready->number;
    jail->limits.proc = jail->handles[HANDLE_PROC];
    jail->limits.sized = &jail->handles[HANDLE_TMPFS];
    jail->limits.disk = jail->handles[HANDLE_DISK];
    if (jail->options->hooks) {
        if (!run_hook(jail, &result->error))
            return false;
        result_lap(result, "copy");
    }
    return jail->built = true;
}

static bool receive_built(struct jail *jail, struct result *result)
{
    struct message report;
    int heard = channel_receive(jail->channel, &report, jail->handles);
    if (heard == 0)
        return fail(&result->error, "the sandbox's init ended while it was being built");
    if (heard > 0 && report.type == REPORT_FAILED) {
        reports_take_error(&report, result);
        return false;
    }
    if (heard < 0 || report.type != REPORT_READY)
        return reports_fail_malformed(&result->error);
    result_lap(result, "build");
    return jail_take_built(jail, &report, result);
}

bool jail_await_built(struct jail *jail, struct result *result)
{
    if (jail->built)
        return true;
    /* Building is not charged to the command, but it must not hang either. */
    int64_t timeout = (int64_t)jail->plan->policy->timeout_ms * MILLISECOND;
    int64_t deadline = timeout == NO_LIMIT ? NEVER : clock_now() + MAX(timeout, LONGEST_START);
    jail->ended = !jail_await(jail, jail->channel, deadline,
                              "building the sandbox takes too long: a granted directory may be on "
                              "a file system that does not answer",
                              result) ||
                  !receive_built(jail, result);
    return !jail->ended;
}

bool jail_start_engine(struct jail *jail, struct process *engine, struct result *result)
{
    const int master = jail->handles[HANDLE_TERMINAL];
    bool logs_to_terminal = master >= 0 && jail->engine.logs_to_terminal;
    enum stream_kind output = logs_to_terminal ? STREAM_TERMINAL : STREAM_PIPE;
    struct message order = {
        .number = EXEC_OWN_PROGRAM | EXEC_BACKGROUND,
        .streams = {master >= 0 ? STREAM_TERMINAL : STREAM_NULL, output, output}};
    int handles[HANDLE_COUNT];
    if (!engine_log_open(&jail->log, &result->error))
        return false;
    if (logs_to_terminal)
        engine_log_redirect(&jail->log, master);
    terminal_copy_size(master);
    channel_no_handles(handles);
    handles[STDOUT_FILENO] = handles[STDERR_FILENO] = jail->log.inner;
    engine->cwd = "/";
    process_inherit(engine, &jail->caller_mask);
    bool sent = process_send(engine, jail->channel, &order, handles, jail->arena, &result->error);
    fd_close(&jail->log.inner);
    return sent;
}
