/* A terminal cannot be peeked at, so bx leaves typed input alone until it sees somebody wait for
 * it: in read, or in poll, select or epoll. Where it cannot tell, the answer is yes. */
#include "backends/runtime/stdio/tty_reader.h"

#include "backends/base/processes.h"
#include "backends/base/text.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#ifndef SYS_poll /* arm64 has only the newer call of each kind */
#define SYS_poll SYS_ppoll
#define SYS_select SYS_pselect6
#define SYS_epoll_wait SYS_epoll_pwait
#endif

/* A tick of /proc is a hundredth of a second. */
enum { MOST_WATCHED = 64, AMPLE_TICKS = 10 };

struct waiter {
    int task; /* its directory in /proc */
    dev_t terminal;
};

static bool is_terminal(const struct waiter *waiter, long fd)
{
    char name[32];
    struct stat info;
    snprintf(name, sizeof name, "fd/%ld", fd);
    return fstatat(waiter->task, name, &info, 0) == 0 && S_ISCHR(info.st_mode) &&
           (info.st_rdev == waiter->terminal || info.st_rdev == makedev(5, 0));
}

static bool read_memory(const struct waiter *waiter, unsigned long address, void *into, size_t size)
{
    auto_fd memory = openat(waiter->task, "mem", O_RDONLY | O_CLOEXEC);
    return memory >= 0 && pread(memory, into, size, (off_t)address) == (ssize_t)size;
}

static bool poll_waits(const struct waiter *waiter, unsigned long address, unsigned long count)
{
    struct pollfd watched[MOST_WATCHED];
    if (count > MOST_WATCHED || !read_memory(waiter, address, watched, count * sizeof *watched))
        return true;
    for (size_t i = 0; i < count; i++)
        if ((watched[i].events & POLLIN) && is_terminal(waiter, watched[i].fd))
            return true;
    return false;
}

static bool select_waits(const struct waiter *waiter, unsigned long count, unsigned long address)
{
    uint64_t watched = 0;
    if (count == 0 || address == 0)
        return false;
    if (!read_memory(waiter, address, &watched, sizeof watched))
        return true;
    for (unsigned long fd = 0; fd < MIN(count, MOST_WATCHED); fd++)
        if ((watched >> fd & 1) && is_terminal(waiter, (long)fd))
            return true;
    return false;
}

static bool epoll_waits(const struct waiter *waiter, unsigned long epoll)
{
    char name[40];
    char listing[8192];
    snprintf(name, sizeof name, "fdinfo/%lu", epoll);
    if (!file_read_start(waiter->task, name, listing, sizeof listing))
        return true;
    for (char *at = listing; (at = strstr(at, "tfd:"));) {
        long fd = strtol(at + strlen("tfd:"), &at, 10);
        const char *events = strstr(at, "events:");
        if (events && (strtoul(events + strlen("events:"), NULL, 16) & EPOLLIN) &&
            is_terminal(waiter, fd))
            return true;
    }
    return false;
}

static bool task_waits(const struct waiter *waiter)
{
    char text[256];
    if (!file_read_start(waiter->task, "syscall", text, sizeof text))
        return errno == EPERM || errno == EACCES;
    char *at;
    long call = strtol(text, &at, 10);
    unsigned long first = strtoul(at, &at, 16);
    unsigned long second = strtoul(at, &at, 16);
    if (call == SYS_poll || call == SYS_ppoll)
        return poll_waits(waiter, first, (unsigned)second);
    if (call == SYS_select || call == SYS_pselect6)
        return select_waits(waiter, (unsigned)first, second);
    if (call == SYS_epoll_wait || call == SYS_epoll_pwait || call == SYS_epoll_pwait2)
        return epoll_waits(waiter, (unsigned)first);
    return false;
}

/* A task that is exiting cannot be looked into either, but it waits for nothing. */
static bool has_memory(int task)
{
    char sizes[8];
    return file_read_start(task, "statm", sizes, sizeof sizes) && sizes[0] > '0';
}

struct task_state {
    char letter; /* as ps shows it; 0 if the task has gone */
    uint64_t ticks;
    dev_t terminal; /* its controlling one */
    bool leads_session;
};

/* Of a task, or of a whole process, by its directory. */
static struct task_state state_of(int directory)
{
    enum {
        STATE_FIELD = 3,
        SESSION_FIELD = 6,
        TERMINAL_FIELD = 7,
        USER_TIME_FIELD = 14,
        SYSTEM_TIME_FIELD = 15
    };
    char stat[1024];
    const char *at =
        file_read_start(directory, "stat", stat, sizeof stat) ? strrchr(stat, ')') : NULL;
    struct task_state state = {0};
    for (int field = STATE_FIELD; at && (at = strchr(at + 1, ' ')) && field <= SYSTEM_TIME_FIELD;
         field++) {
        if (field == STATE_FIELD)
            state.letter = at[1];
        if (field == SESSION_FIELD)
            state.leads_session = strtol(at, NULL, 10) == strtol(stat, NULL, 10);
        if (field == TERMINAL_FIELD)
            state.terminal = strtoull(at, NULL, 10);
        if (field >= USER_TIME_FIELD)
            state.ticks += strtoull(at, NULL, 10);
    }
    return state;
}

/* A stopped task shows its last call too, but waits for nothing. On ptrace, runsc leaves tasks
 * stopped at the guest's calls, whose descriptors and addresses mean nothing on the host. */
static bool process_waits(int process, dev_t terminal)
{
    auto_dir tasks = dir_open(process, "task");
    auto_fd task = -1;
    while (processes_next(tasks, &task))
        if (task_waits(&(struct waiter){task, terminal}) && state_of(task).letter == 'S' &&
            has_memory(task))
            return true;
    return false;
}

static bool is_at_rest(int process)
{
    auto_dir tasks = dir_open(process, "task");
    auto_fd task = -1;
    while (processes_next(tasks, &task))
        if (!strchr("SZ", state_of(task).letter))
            return false;
    return true;
}

static bool follows_in_session(int process, dev_t terminal)
{
    struct task_state state = state_of(process);
    return state.terminal == terminal && !state.leads_session;
}

/* One thread can still be watching the terminal for another that has just taken its line: gVisor's
 * kernel reads first, and stops watching afterwards. So a process is believed if it waits before
 * and after it is seen at rest, or if it has had ample processor time to stop. */
static bool anyone_waits(struct tty_reader *reader, int proc, dev_t terminal)
{
    bool busy = false;
    uint64_t ticks = 0;
    auto_dir processes = dir_open(proc, ".");
    auto_fd process = -1;
    while (processes_next(processes, &process)) {
        if ((reader->only_session && !follows_in_session(process, terminal)) ||
            !process_waits(process, terminal))
            continue;
        if (is_at_rest(process) && process_waits(process, terminal))
            return true;
        busy = true;
        ticks += state_of(process).ticks;
    }
    if (busy && (!reader->in_doubt || ticks < reader->ticks))
        *reader = (struct tty_reader){reader->only_session, true, ticks};
    return busy && ticks - reader->ticks >= AMPLE_TICKS;
}

bool tty_reader_is_waiting(struct tty_reader *reader, int slave, int proc)
{
    char nothing;
    struct stat info;
    bool unread = fd_is_readable(slave);
    /* A sleeping reader holds the terminal's read lock, which makes even an empty read fail. */
    bool wanted = !unread && (read(slave, &nothing, 0) < 0 || fstat(slave, &info) < 0 ||
                              anyone_waits(reader, proc, info.st_rdev));
    if (unread || wanted)
        *reader = (struct tty_reader){reader->only_session};
    return wanted;
}
