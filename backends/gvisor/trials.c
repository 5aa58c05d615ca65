/* The probe's command, which runs in the guest and tries each fault. Its standard input is a
 * terminal, and its standard error a pipe of the host's that nobody reads. A trial that cannot be
 * set up counts as failed, since every workaround is safe where it is not needed. */
#include "backends/base/fd.h"
#include "backends/gvisor/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { TICK_US = 2000, SMALL_BUFFER = 4096, MOST_WRITES = 4096 };

static bool accepts_no_automount(void)
{
    struct statx wide;
    struct stat plain;
    return syscall(SYS_statx, AT_FDCWD, "/", AT_NO_AUTOMOUNT, STATX_TYPE, &wide) == 0 &&
           syscall(SYS_newfstatat, AT_FDCWD, "/", &plain, AT_NO_AUTOMOUNT) == 0;
}

static bool asks_links_for_attributes(void)
{
    return symlink("nowhere", "/tmp/link") == 0 &&
           (lgetxattr("/tmp/link", "security.selinux", NULL, 0) >= 0 || errno != EBADF);
}

static void ignore_tick(int number)
{
    (void)number;
}

/* A call that blocks is sooner or later interrupted by a tick, however slow the machine is. */
static bool blocks_both_ways(int connection)
{
    static const char chunk[SMALL_BUFFER];
    if (sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_tick}, NULL) < 0 ||
        setitimer(ITIMER_REAL, &(struct itimerval){{0, TICK_US}, {0, TICK_US}}, NULL) < 0)
        return false;
    bool reading = read(connection, &(char){0}, 1) < 0 && errno == EINTR;
    ssize_t written = 0;
    for (int round = 0; round < MOST_WRITES && written >= 0; round++)
        written = write(connection, chunk, sizeof chunk);
    bool writing = written < 0 && errno == EINTR;
    return setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0 && reading && writing;
}

static bool sockets_block(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *plain = (struct sockaddr *)&address;
    const int size = SMALL_BUFFER;
    auto_fd listener = socket(AF_INET, SOCK_STREAM, 0);
    auto_fd caller = socket(AF_INET, SOCK_STREAM, 0);
    return listener >= 0 && caller >= 0 &&
           setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &size, sizeof size) == 0 &&
           setsockopt(caller, SOL_SOCKET, SO_SNDBUF, &size, sizeof size) == 0 &&
           bind(listener, plain, sizeof address) == 0 && listen(listener, 1) == 0 &&
           getsockname(listener, plain, &(socklen_t){sizeof address}) == 0 &&
           connect(caller, plain, sizeof address) == 0 && blocks_both_ways(caller);
}

static bool raises_sigpipe(void)
{
    sigset_t pending;
    return write(STDERR_FILENO, "x", 1) < 0 && errno == EPIPE && sigpending(&pending) == 0 &&
           sigismember(&pending, SIGPIPE) == 1;
}

static bool opens_dev_tty(void)
{
    auto_fd terminal = open("/dev/tty", O_RDWR);
    return terminal >= 0 && tcgetpgrp(terminal) == getpgrp();
}

int gvisor_trials_main(struct arena *arena, char **arguments)
{
    (void)arguments;
    /* The trials must not depend on what bx's caller has blocked or ignored. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGPIPE);
    if (signal(SIGPIPE, SIG_DFL) == SIG_ERR || sigprocmask(SIG_SETMASK, &blocked, NULL) < 0)
        return EXIT_BX_ERROR;
    struct faults faults;
    faults.has[FAULT_NO_AUTOMOUNT] = !accepts_no_automount();
    faults.has[FAULT_LINK_XATTR] = !asks_links_for_attributes();
    faults.has[FAULT_SOCKET_BLOCKING] = !sockets_block();
    faults.has[FAULT_SIGPIPE] = !raises_sigpipe();
    faults.has[FAULT_DEV_TTY] = !opens_dev_tty();
    faults.has[FAULT_TTY_NAME] = !ttyname(STDIN_FILENO);
    const char *report = faults_format(arena, &faults);
    _exit(fd_write_all(STDOUT_FILENO, report, strlen(report)) ? 0 : EXIT_BX_ERROR);
}
