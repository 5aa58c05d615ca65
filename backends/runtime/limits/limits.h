/* The limits of memory, CPU, processes and disk. Each is enforced by the strongest mechanism at
 * hand, and the result names that. */
#pragma once

#include "backends/runtime/engine.h"
#include "backends/runtime/limits/cgroup.h"
#include "backends/runtime/limits/cores.h"

struct limits {
    const struct policy *policy;
    struct limit held[LIMIT_COUNT]; /* on the host: the policy's limits plus the engine's share */
    struct limit reported[LIMIT_COUNT]; /* for the result: the policy's, and what enforces each */
    enum process_counter process_counter;
    uint64_t guest_hits; /* a bit for each limit that the guest says was hit */
    struct cgroup cgroup;
    struct cores cores;
    bool watch_memory, watch_pids, watch_cpu; /* the limits that the supervisor enforces */

    int proc, disk;   /* the sandbox's, once it is built; not owned */
    const int *sized; /* likewise: the tmpfs with sizes of their own, -1 where there are fewer */
    bool hit[LIMIT_COUNT];
    uint64_t peak_bytes, memfd_bytes;
    int64_t next_memfd_scan;
    int memory_strikes;
    int64_t cpu_credit_us, cpu_used_us, cpu_checked_at;
};

/* Fills in the values of `held`, for cgroup_create to take on those that it can. */
void limits_init(struct limits *limits, const struct policy *policy, const struct engine *engine);
/* Once the cores are chosen: finds a mechanism for each limit that no cgroup holds, and fills in
 * `reported`. */
bool limits_complete(struct limits *limits, struct arena *arena, struct error *error);
/* In the command's process, within its user namespace. `others` is the number of bx's own
 * processes that the kernel counts with it. */
bool limits_apply(const struct limits *limits, unsigned others, struct error *error);

/* Before each command. `cpu_used_us` is what the sandbox has used so far. */
void limits_restart(struct limits *limits, int64_t cpu_used_us);

struct inspection {
    bool out_of_memory; /* end the run */
    bool over_cpu;      /* stop the command until the next inspection */
    uint64_t disk_bytes;
    int64_t next; /* when to look again */
};

/* Measures the sandbox, for the limits that the supervisor enforces. */
struct inspection limits_inspect(struct limits *limits);
/* Once every process is gone: records the limits that were hit, and the peak of memory.
 * `last_tasks` is how many processes there were when the command ended. */
void limits_conclude(struct limits *limits, uint64_t last_tasks, struct result *result,
                     struct arena *arena);
void limits_release(struct limits *limits);
