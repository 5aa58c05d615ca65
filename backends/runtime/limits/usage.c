/* Reads /proc/PID files; see proc(5). A process may vanish at any point, and then counts as zero.
 */
#include "backends/runtime/limits/usage.h"

#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/base/processes.h"
#include "backends/base/units.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static uint64_t field(const char *text, const char *label)
{
    const char *at = strstr(text, label);
    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

/* Anonymous shared mappings and System V segments. */
static uint64_t nameless_bytes(int task)
{
    auto_arena arena = {0};
    const char *maps = file_read(&arena, task, "smaps", 16 * MIB);
    const char *const names[] = {" /dev/zero (deleted)\n", " /SYSV"};
    uint64_t bytes = 0;
    for_each_in (name, names)
        for (const char *at = maps; at && (at = strstr(at, *name)); at++)
            bytes += field(at, "\nPss:") * KIB;
    return bytes;
}

/* Returns false if the task has no memory to read, as when a main thread has exited before the
 * others. */
static bool add_memory(int task, const char *status, unsigned detail, struct usage *usage)
{
    char rollup[2048];
    if (!strstr(status, "\nRssAnon:"))
        return false;
    if ((detail & USAGE_EXACT) && file_read_start(task, "smaps_rollup", rollup, sizeof rollup) &&
        strstr(rollup, "\nPss_Anon:")) {
        usage->private_bytes += (field(rollup, "\nPss_Anon:") + field(rollup, "\nSwapPss:")) * KIB;
        usage->shared_bytes += field(rollup, "\nPss_Shmem:") * KIB;
        if (field(rollup, "\nPss_Shmem:") > 0)
            usage->nameless_bytes += nameless_bytes(task);
    } else {
        usage->private_bytes += (field(status, "\nRssAnon:") + field(status, "\nVmSwap:")) * KIB;
        usage->shared_bytes += field(status, "\nRssShmem:") * KIB;
    }
    usage->private_bytes += field(status, "\nVmPTE:") * KIB;
    return true;
}

static void add_process(int process, unsigned detail, struct usage *usage)
{
    char status[8192];
    if (!file_read_start(process, "status", status, sizeof status))
        return;
    uint64_t threads = field(status, "\nThreads:");
    usage->tasks += threads;
    if (add_memory(process, status, detail, usage) || threads <= 1)
        return;
    auto_dir tasks = dir_open(process, "task");
    for (int task = -1; processes_next(tasks, &task);) {
        if (file_read_start(task, "status", status, sizeof status) &&
            add_memory(task, status, detail, usage)) {
            fd_close(&task);
            return;
        }
    }
}

/* Fields 14 to 17 of "stat": the process's own time, then that of the children it has reaped. */
static int64_t cpu_time(int process, const char *file, int first_field)
{
    char stat[1024];
    const char *at = file_read_start(process, file, stat, sizeof stat) ? strrchr(stat, ')') : NULL;
    int64_t ticks = 0;
    for (int number = 3; at && (at = strchr(at + 1, ' ')) && number <= 17; number++)
        if (number >= first_field)
            ticks += strtoll(at, NULL, 10);
    return ticks * SECOND / sysconf(_SC_CLK_TCK);
}

struct usage usage_measure(int proc, unsigned detail)
{
    struct usage usage = {.cpu_us = detail & USAGE_CPU ? cpu_time(proc, "1/stat", 16) : 0};
    auto_dir dir = dir_open(proc, ".");
    for (int process = -1; processes_next(dir, &process);) {
        add_process(process, detail, &usage);
        if (detail & USAGE_CPU)
            usage.cpu_us += cpu_time(process, "stat", 14);
    }
    return usage;
}

struct memfds {
    struct arena *arena;
    VECTOR_OF(ino_t);
    uint64_t bytes;
};

static void add_memfd(struct memfds *seen, int descriptors, const char *name)
{
    char link[7];
    struct stat info;
    if (readlinkat(descriptors, name, link, sizeof link) != sizeof link ||
        memcmp(link, "/memfd:", sizeof link) != 0 || fstatat(descriptors, name, &info, 0) < 0 ||
        info.st_blocks == 0)
        return;
    for_each (inode, seen)
        if (*inode == info.st_ino)
            return;
    vector_push(seen->arena, seen, info.st_ino);
    seen->bytes += (uint64_t)info.st_blocks * 512;
}

uint64_t usage_memfd_bytes(int proc)
{
    auto_arena arena = {0};
    struct memfds seen = {.arena = &arena};
    auto_dir dir = dir_open(proc, ".");
    for (int process = -1; processes_next(dir, &process);) {
        auto_dir descriptors = dir_open(process, "fd");
        for (const struct dirent *entry; descriptors && (entry = dir_next(descriptors));)
            add_memfd(&seen, dirfd(descriptors), entry->d_name);
    }
    return seen.bytes;
}
