/* Starts, reads and ends the server's children. */
#include "cli/mcp/child.h"

#include "backends/base/clock.h"
#include "backends/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define KILL_DELAY (2 * SECOND)

enum { LONGEST_COMPLAINT = 4 << 10, PIPE_CAPACITY = 64 << 10 };

pid_t child_fork(int input, int output, int errors)
{
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0) < 0 || getppid() != parent ||
                       setsid() < 0 || dup2(input, 0) < 0 || dup2(output, 1) < 0 ||
                       dup2(errors, 2) < 0 || !fd_close_others(NULL, 0)))
        _exit(EXIT_BX_ERROR);
    return child;
}

/* Returns the end to write to. Only the server's end is non-blocking. */
static int open_pipe(int *reader)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *reader = ends[0];
    if (fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0)
        fd_close(&ends[1]);
    return ends[1];
}

bool child_start(struct child *child, const struct strings *argv, struct error *error)
{
    bool shares_errors = child->out.kind == OUTPUT_RESULT;
    auto_fd out_reader = -1;
    auto_fd err_reader = -1;
    auto_fd out = open_pipe(&out_reader);
    auto_fd err = shares_errors ? -1 : open_pipe(&err_reader);
    auto_fd input = memfd_create("input", MFD_CLOEXEC);
    pid_t pid;
    if (out < 0 || (err < 0 && !shares_errors) || input < 0 ||
        !fd_write_all(input, child->input, child->input_length) || lseek(input, 0, SEEK_SET) < 0 ||
        (pid = child_fork(input, out, shares_errors ? STDERR_FILENO : err)) < 0)
        return fail_errno(error, "cannot start the run");
    if (pid == 0) {
        if (!child->trace_parent || setenv("TRACEPARENT", child->trace_parent, 1) == 0)
            execv("/proc/self/exe", (char *const *)argv->items);
        dprintf(shares_errors ? STDOUT_FILENO : STDERR_FILENO, "cannot start the run: %s",
                strerror(errno));
        _exit(EXIT_BX_ERROR);
    }
    if ((child->process = (int)syscall(SYS_pidfd_open, pid, 0)) < 0) {
        error_set_errno(error, "cannot watch the run");
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        return false;
    }
    child->pid = pid;
    child->pipes[0] = fd_take(&out_reader);
    child->pipes[1] = fd_take(&err_reader);
    child->kill_at = NEVER;
    child->err = (struct output){
        .kind = OUTPUT_TAIL, .limit = LONGEST_COMPLAINT, .bytes.arena = child->out.bytes.arena};
    return true;
}

void child_terminate(struct child *child)
{
    if (child->pid > 0 && child->kill_at == NEVER) {
        kill(child->pid, SIGTERM);
        child->kill_at = clock_now() + KILL_DELAY;
    }
}

void child_watch(const struct child *child, struct pollfd *waits, int64_t *deadline)
{
    const int fds[CHILD_WAITS] = {child->pipes[0], child->pipes[1], child->process};
    for (int i = 0; i < CHILD_WAITS; i++)
        waits[i] = (struct pollfd){child->pid > 0 ? fds[i] : -1, POLLIN, 0};
    if (child->pid > 0)
        *deadline = MIN(*deadline, child->kill_at);
}

/* Returns how many bytes it read. */
static size_t read_pipe(int *pipe, struct output *output)
{
    char buffer[PIPE_CAPACITY];
    ssize_t got = *pipe < 0 ? 0 : read(*pipe, buffer, sizeof buffer);
    if (got > 0)
        output_add(output, buffer, (size_t)got);
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        fd_close(pipe);
    return (size_t)MAX(got, 0);
}

/* A process that the child has left behind may hold the pipe open, and may never stop writing. So
 * this reads no more than the pipe can hold. */
static void drain_pipe(int *pipe, struct output *output)
{
    ssize_t left = *pipe < 0 ? 0 : fcntl(*pipe, F_GETPIPE_SZ);
    for (size_t got = 1; left > 0 && got > 0; left -= (ssize_t)got)
        got = read_pipe(pipe, output);
    fd_close(pipe);
    output_end(output);
}

bool child_poll(struct child *child, const struct pollfd *waits)
{
    struct output *const outputs[] = {&child->out, &child->err};
    if (child->pid == 0)
        return false;
    for (int i = 0; i < 2; i++)
        if (waits[i].revents)
            read_pipe(&child->pipes[i], outputs[i]);
    if (child->out.kind == OUTPUT_HEAD && child->out.truncated)
        child_terminate(child);
    if (clock_now() >= child->kill_at) {
        kill(child->pid, SIGKILL);
        child->kill_at = clock_now() + KILL_DELAY;
    }
    if (!waits[2].revents)
        return false;
    int status = 0;
    waitpid(child->pid, &status, 0);
    child->exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    child->pid = 0;
    fd_close(&child->process);
    for (int i = 0; i < 2; i++)
        drain_pipe(&child->pipes[i], outputs[i]);
    return true;
}

const char *child_complaint(const struct child *child)
{
    const struct builder *said =
        child->out.kind == OUTPUT_RESULT ? &child->out.bytes : &child->err.bytes;
    /* The start of a result says nothing about why the rest is missing. */
    if (said->length == 0 || (child->out.kind == OUTPUT_RESULT && *said->data == '{'))
        return child->exit_code > 128
                   ? "the run was killed before it had a result"
                   : text_format(said->arena, "the command failed with status %d",
                                 child->exit_code);
    return text_trim(said->arena, said->data, MIN(said->length, LONGEST_COMPLAINT));
}
