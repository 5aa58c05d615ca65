/* The limits of memory, CPU, processes and disk. Each is enforced by the strongest mechanism at
 * hand, and the result names that. */
#pragma once

#include "backends/base/units.h"
#include "backends/runtime/engine.h"
#include "backends/runtime/limits/cgroup.h"
#include "backends/runtime/limits/cores.h"

/* How far past its limit a live sandbox may get before all of it is killed. */
#define MEMORY_MARGIN (512 * MIB)

struct limits {
    const struct policy *policy;
    bool live;             /* the sandbox outlasts a command that is killed for memory */
    uint64_t memory_bytes; /* what the supervisor lets the sandbox have, if it watches that */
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
void limits_init(struct limits *limits, const struct policy *policy, const struct engine *engine,
                 bool live);
/* Once the cores are chosen: finds a mechanism for each limit that no cgroup holds, and fills in
 * `reported`. */
bool limits_complete(struct limits *limits, struct arena *arena, struct error *error);
/* In the command's process, within its user namespace. `others` is the number of bx's own
 * processes that the kernel counts with it. */
bool limits_apply(const struct limits *limits, unsigned others, struct error *error);

/* What the sandbox has used of the CPU so far, as for booting, is not charged to what follows. */
void limits_restart_cpu(struct limits *limits);

struct inspection {
    bool out_of_memory;                /* end the run */
    bool over_cpu;                     /* stop the command until the next inspection */
    uint64_t disk_bytes, memory_bytes; /* the latter only if the supervisor watches it */
    int64_t next;                      /* when to look again */
};

/* Returns the bytes in use, and sets `hit` if the disk is full. */
uint64_t limits_inspect_disk(struct limits *limits);
/* Measures the sandbox, for the limits that the supervisor enforces. */
struct inspection limits_inspect(struct limits *limits);
struct pids_evidence {
    bool cgroup_refused, guest_refused, was_full, command_failed;
};
/* Whether a command has hit the limit on processes, by the evidence that counts for its mechanism.
 */
bool limits_pids_were_hit(const struct limits *limits, struct pids_evidence evidence);
/* Once every process is gone: records the limits that were hit, and the peak of memory.
 * `last_tasks` is how many processes there were when the command ended. */
void limits_conclude(struct limits *limits, uint64_t last_tasks, struct result *result,
                     struct arena *arena);
void limits_release(struct limits *limits);
