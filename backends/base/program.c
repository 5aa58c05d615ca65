/* Starts a program with posix_spawn(3), and reads its output from a pipe. */
#include "backends/base/program.h"

#include "backends/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_OUTPUT = 1 << 20 };

/* Returns an errno. */
static int spawn(const struct program_call *call, int output, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    if (posix_spawn_file_actions_init(&actions) || posix_spawnattr_init(&attributes))
        return ENOMEM;
    bool failed =
        (call->input ? posix_spawn_file_actions_adddup2(&actions, call->input, 0)
                     : posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0)) ||
        posix_spawn_file_actions_adddup2(&actions, call->output ? call->output : output, 1) ||
        (!call->own_errors && posix_spawn_file_actions_adddup2(&actions, output, 2)) ||
        (call->directory && posix_spawn_file_actions_addchdir_np(&actions, call->directory)) ||
        posix_spawnattr_setsigmask(&attributes, &none) ||
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int number =
        failed
            ? ENOMEM
            : posix_spawn(child, call->argv[0], &actions, &attributes, (char *const *)call->argv,
                          call->environment ? (char *const *)call->environment : (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return number;
}

/* Kills a process and its descendants. The program shares the caller's process group so that it can
 * use the terminal, so there is no group to kill. Each process is stopped first, so that it cannot
 * fork meanwhile. */
static void kill_tree(struct arena *arena, pid_t parent)
{
    kill(parent, SIGSTOP);
    const char *listed =
        file_read(arena, AT_FDCWD, text_format(arena, "/proc/%d/task/%d/children", parent, parent),
                  LONGEST_OUTPUT);
    struct strings children = text_split(arena, listed ? listed : "", " \n");
    for_each (child, &children)
        kill_tree(arena, (pid_t)strtol(*child, NULL, 10));
    kill(parent, SIGKILL);
}

static bool ends_in_time(pid_t child, int timeout_ms)
{
    auto_fd process = (int)syscall(SYS_pidfd_open, child, 0);
    return process >= 0 &&
           TEMP_FAILURE_RETRY(poll(&(struct pollfd){process, POLLIN, 0}, 1, timeout_ms)) > 0;
}

const char *program_output(struct arena *arena, struct program_call *call)
{
    int ends[2];
    pid_t child;
    /* With SIGCHLD ignored, the kernel would discard the status. */
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR || pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    auto_fd reading = ends[0];
    auto_fd writing = ends[1];
    if ((errno = spawn(call, writing, &child)))
        return NULL;
    fd_close(&writing);
    const char *output = fd_read_all(arena, reading, LONGEST_OUTPUT, NULL);
    int number = errno;
    fd_close(&reading);
    if ((call->timed_out = call->timeout_ms > 0 && !ends_in_time(child, call->timeout_ms)))
        kill_tree(arena, child);
    if (TEMP_FAILURE_RETRY(waitpid(child, &call->status, 0)) < 0)
        return NULL;
    errno = number;
    return output;
}
