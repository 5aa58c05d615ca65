/* The run's cgroups, version 1 or 2, always beneath the caller's own. */
#pragma once

#include "backends/api/result.h"
#include "backends/runtime/host_mounts.h"

/* The limits that a cgroup can enforce come first in enum limit_kind. */
enum { CGROUP_LIMITS = LIMIT_PIDS + 1 };

struct cgroup_node {
    const char *parent_path;
    int version;
    int parent, directory;
    int tasks; /* a process joins by writing to this; in version 2, see cgroup_allow_joining */
};

struct cgroup {
    const char *name;
    size_t count;
    struct cgroup_node nodes[CGROUP_LIMITS];
    struct cgroup_node *holder[CGROUP_LIMITS]; /* NULL where no cgroup enforces that limit */
    /* Version 2: bx moved itself to a leaf to switch these controllers on, and must undo it. */
    const char *own_leaf, *switched_on;
};

/* Makes a group for each limit that has a value, where that is possible, and records so in
 * `limits`. It leaves the other limits as they are. With `kill_all`, a process that is killed for
 * memory takes the others along, where the kernel can do that. */
void cgroup_create(struct cgroup *cgroup, struct arena *arena, const struct host_mounts *mounts,
                   const char *id, struct limit *limits, bool kill_all);
/* Reads a limit's counters from another process's group, which that process closes and removes. */
void cgroup_borrow(struct cgroup *cgroup, enum limit_kind limit, int directory, int version,
                   struct limit *limits);
/* The directory for CLONE_INTO_CGROUP, or -1. */
int cgroup_clone_target(const struct cgroup *cgroup);
/* Lets a process without privileges join a version 2 group through cgroup_join. That takes a global
 * lock, which CLONE_INTO_CGROUP does not. */
bool cgroup_allow_joining(struct cgroup *cgroup, struct error *error);
/* Moves the calling, single-threaded process into the groups. With `cloned`, it is in the version 2
 * group already. */
bool cgroup_join(const struct cgroup *cgroup, bool cloned, struct error *error);

/* How many processes were killed for memory, or how many forks were refused. */
uint64_t cgroup_limit_hits(const struct cgroup *cgroup, enum limit_kind limit);
static inline bool cgroup_limit_was_hit(const struct cgroup *cgroup, enum limit_kind limit)
{
    return cgroup_limit_hits(cgroup, limit) > 0;
}
/* 0 if unknown. */
uint64_t cgroup_peak_memory(const struct cgroup *cgroup);

/* Removes what runs that were killed have left beside this run's groups. */
void cgroup_sweep(const struct cgroup *cgroup);
/* Leaves bx in the leaf that it may have moved into. cgroup_destroy moves it back too. */
void cgroup_remove_groups(struct cgroup *cgroup);
void cgroup_destroy(struct cgroup *cgroup);
