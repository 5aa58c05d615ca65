/* Finds the processes of one command among all those of a live sandbox.
 *
 * A process group or a session is left with one call, as every daemon does, and a cgroup for each
 * command is not to be had everywhere. So each command gets a value of its own for the soft
 * RLIMIT_RSS. No kernel enforces that limit, every descendant inherits it, and /proc shows it. A
 * process that changes it, and leaves its group, is like one that was left in the background. */
#include "backends/base/processes.h"
#include "backends/base/units.h"
#include "backends/runtime/init/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define HIGHEST_MARK (UINT64_C(1) << 50)

/* The fields of /proc/PID/stat, as proc(5) numbers them. */
enum { STATE = 3, GROUP = 5, SESSION = 6, RSS = 24, RSS_LIMIT = 25 };

struct process_state {
    pid_t pid;
    char letter; /* 0 if it has gone */
    uint64_t fields[RSS_LIMIT + 1];
};

static struct process_state state_of(pid_t pid)
{
    char path[32];
    char text[1024];
    struct process_state state = {pid};
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    const char *at = file_read_start(AT_FDCWD, path, text, sizeof text) ? strrchr(text, ')') : NULL;
    for (int field = STATE; at && field <= RSS_LIMIT && (at = strchr(at + 1, ' ')); field++) {
        if (field == STATE)
            state.letter = at[1];
        state.fields[field] = strtoull(at, NULL, 10);
    }
    return state;
}

/* Returns the next process but init, or 0. */
static pid_t next_process(DIR *proc)
{
    pid_t pid = 0;
    for (const struct dirent *entry; pid <= 1 && proc && (entry = dir_next(proc));)
        pid = (pid_t)strtol(entry->d_name, NULL, 10);
    return pid > 1 ? pid : 0;
}

uint64_t descendants_mark_in_kib(uint32_t command)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_RSS, &limit);
    uint64_t highest = MAX(MIN(limit.rlim_max, HIGHEST_MARK) / KIB, 4);
    return highest - 1 - command % (highest / 2);
}

bool descendants_mark(uint32_t command)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_RSS, &limit) < 0)
        return false;
    limit.rlim_cur = descendants_mark_in_kib(command) * KIB;
    return setrlimit(RLIMIT_RSS, &limit) == 0;
}

size_t descendants_signal(const struct served *served, int signal_number)
{
    const uint64_t mark = descendants_mark_in_kib(served->order.command) * KIB;
    const pid_t leader = served->child == served->command ? 0 : served->child;
    size_t alive = 0;
    auto_dir proc = served->child > 0 ? dir_open(AT_FDCWD, "/proc") : NULL;
    for (pid_t pid; (pid = next_process(proc));) {
        struct process_state state = state_of(pid);
        bool belongs = state.fields[RSS_LIMIT] == mark || pid == served->command ||
                       state.fields[GROUP] == (uint64_t)served->command ||
                       state.fields[SESSION] == (uint64_t)served->child;
        /* A process shows as a zombie once its first thread has ended, though others may go on. */
        if (belongs && pid != leader && kill(pid, signal_number) == 0)
            alive += state.letter != 'Z';
    }
    return alive;
}

size_t processes_count(pid_t spared)
{
    size_t count = 0;
    auto_dir proc = dir_open(AT_FDCWD, "/proc");
    for (pid_t pid; (pid = next_process(proc));)
        count += pid != spared;
    return count;
}

void processes_kill_largest(pid_t spared)
{
    struct process_state largest = {0};
    auto_dir proc = dir_open(AT_FDCWD, "/proc");
    for (pid_t pid; (pid = next_process(proc));) {
        struct process_state state = state_of(pid);
        if (pid != spared && state.fields[RSS] > largest.fields[RSS])
            largest = state;
    }
    if (largest.pid > 0)
        kill(largest.pid, SIGKILL);
}

bool process_is_stopped(pid_t process)
{
    return state_of(process).letter == 'T';
}
