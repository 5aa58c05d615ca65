/* The last steps before a program runs, and the message for one that cannot. */
#include "backends/api/plan.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/init/process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

bool process_connect_streams(const struct message *order, const int *handles, struct error *error)
{
    for (int stream = 0; stream < 3; stream++) {
        enum stream_kind kind = order->streams[stream];
        auto_fd null = kind == STREAM_NULL
                           ? open("/dev/null", (stream ? O_WRONLY : O_RDONLY) | O_CLOEXEC)
                           : -1;
        int source = kind == STREAM_NULL       ? null
                     : kind == STREAM_TERMINAL ? handles[HANDLE_TERMINAL]
                                               : handles[stream];
        if (kind == STREAM_CLOSED ? fcntl(stream, F_SETFD, FD_CLOEXEC) < 0
                                  : dup2(source, stream) < 0)
            return fail_errno(error, "cannot set up the command's streams");
    }
    return true;
}

bool process_enter(const struct process *process, struct error *error)
{
    umask(process->settings.umask);
    if (chdir(process->cwd) == 0)
        return true;
    error_set_errno(error, "cannot start in %s", process->cwd);
    return fail_advising(error, "choose a directory that the sandbox can enter, with --chdir");
}

bool process_restore_signals(const struct process *process, struct error *error)
{
    for (int number = 1; number < SIGRTMIN; number++)
        if (sigismember(&process->settings.ignored, number) == 1 &&
            signal(number, SIG_IGN) == SIG_ERR)
            return fail_errno(error, "cannot ignore the signals that bx ignores");
    return sigprocmask(SIG_SETMASK, &process->settings.blocked, NULL) == 0 ||
           fail_errno(error, "cannot unblock signals");
}

/* Returns the value of the process's PATH, or NULL. */
static const char *search_path(const struct process *process)
{
    for_each (assignment, &process->environment)
        if (text_after(*assignment, "PATH="))
            return *assignment + strlen("PATH=");
    return NULL;
}

int process_exec(const struct process *process, struct arena *arena)
{
    const char *path = search_path(process);
    /* execvpe searches the caller's PATH, and not the one that it is given. */
    char *searched[] = {
        path ? text_format(arena, "PATH=%s", path + process->settings.path_skip) : NULL, NULL};
    char **own = environ;
    environ = searched;
    execvpe(process->argv.items[0], (char *const *)process->argv.items,
            (char *const *)process->environment.items);
    environ = own;
    return errno;
}

void process_explain(const struct process *process, int number, struct result *outcome)
{
    auto_arena arena = {0};
    const char *program = process->argv.items[0];
    const char *found = strchr(program, '/') ? path_join(&arena, process->cwd, program)
                                             : path_search(&arena, program, search_path(process));
    bool missing = number == ENOENT || number == ENOTDIR;
    outcome->status = missing ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
    errno = found && path_is_directory(found) ? EISDIR : number;
    if (!missing) {
        error_set_errno(&outcome->error, "cannot execute %s", program);
    } else if (found && path_exists(found)) {
        error_set(&outcome->error, "%s: its interpreter or loader is not found in the sandbox",
                  program);
        error_advise(&outcome->error, "check its #! line, or grant the interpreter with --ro DIR");
    } else {
        error_set(&outcome->error, "%s: command not found in the sandbox", program);
        if (!found && strchr(program, ' '))
            error_advise(&outcome->error, "for shell text, use -c");
    }
}

void process_skip_in_path(struct process *process, int root)
{
    auto_arena arena = {0};
    const char *program = process->argv.items[0];
    const char *path = search_path(process);
    const char *at = path;
    if (!path || root < 0 || strchr(program, '/'))
        return;
    for (const char *end; *at == '/' && (end = strchr(at, ':')); at = end + 1) {
        const char *candidate = text_format(&arena, "%.*s/%s", (int)(end - at), at, program);
        auto_fd file = fd_open(root, candidate, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
        if (file >= 0 || errno != ENOENT || is_kernel_path(candidate))
            break;
    }
    process->settings.path_skip = (size_t)(at - path);
}
