/* Gives a command a terminal of its own, in a session of its own.
 *
 * The command cannot lead that session. The kernel would ignore its Ctrl-Z, since its group would
 * be orphaned, and its end would send SIGHUP to what it has left in the background. So the standby
 * process stays as the leader, and the command is its child. */
#include "backends/base/fd.h"
#include "backends/runtime/init/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static bool open_terminal(const struct message *order, int *slave, int *sent)
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    int *master = &sent[HANDLE_TERMINAL];
    unsigned number;
    char path[32];
    if ((*master = open("/dev/ptmx", flags | O_NONBLOCK)) < 0 ||
        ioctl(*master, TIOCSPTLCK, &(int){0}) < 0 || ioctl(*master, TIOCGPTN, &number) < 0)
        return false;
    snprintf(path, sizeof path, "/dev/pts/%u", number);
    return (*slave = open(path, flags)) >= 0 &&
           (sent[STDIN_FILENO] = open(path, flags | O_NONBLOCK)) >= 0 &&
           tcsetattr(*slave, TCSANOW, &order->modes) == 0 &&
           ioctl(*slave, TIOCSWINSZ, &order->size) == 0 && setsid() >= 0 &&
           ioctl(*slave, TIOCSCTTY, 0) == 0;
}

static _Noreturn void lead(pid_t command, int slave, int link)
{
    struct rusage used;
    int status;
    fd_close_others((const int[]){slave, link}, 2);
    if (TEMP_FAILURE_RETRY(wait4(command, &status, 0, &used)) == command) {
        struct message finished = process_finished(status, &used);
        channel_send(link, &finished);
    }
    /* The SIGHUP for the leader's end goes to the foreground group. */
    tcsetpgrp(slave, getpid());
    _exit(EXIT_BX_ERROR);
}

bool session_with_terminal(const struct message *order, int *handles, int *sent, int link,
                           struct error *error)
{
    int *slave = &handles[HANDLE_TERMINAL];
    pid_t command = open_terminal(order, slave, sent) ? fork() : -1;
    if (command > 0)
        lead(command, *slave, link);
    return (command == 0 && setpgid(0, 0) == 0 && tcsetpgrp(*slave, getpid()) == 0) ||
           fail_errno(error, "cannot make a terminal for the command");
}
