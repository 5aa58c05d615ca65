/* Forking into a cgroup, and walking the processes of a sandbox. */
#pragma once

#include "backends/base/fd.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* fork(2), into a version 2 cgroup unless `cgroup` is -1. Some container runtimes refuse clone3, so
 * it is used only when there is a cgroup. */
static inline pid_t process_fork_into(int cgroup)
{
    if (cgroup < 0)
        return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (unsigned)cgroup};
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
}

/* Closes *process and opens the next process in a /proc, or the next thread in a "task" directory.
 * It skips pid 1. `dir` may be NULL. */
static inline bool processes_next(DIR *dir, int *process)
{
    fd_close(process);
    for (const struct dirent *entry; *process < 0 && dir && (entry = dir_next(dir));)
        if (isdigit((unsigned char)entry->d_name[0]) && strcmp(entry->d_name, "1") != 0)
            *process = openat(dirfd(dir), entry->d_name, O_PATH | O_CLOEXEC);
    return *process >= 0;
}
