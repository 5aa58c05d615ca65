/* Chooses a mechanism for each wall, and does the watching that is left to the supervisor. */
#include "backends/jail/limits/walls.h"

#include "backends/base/clock.h"
#include "backends/jail/advice.h"
#include "backends/jail/limits/usage.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#define MOST_TASKS UINT64_C(4194304) /* all that the kernel can have */
#define WATCH_INTERVAL (20 * MILLISECOND)
#define CGROUP_INTERVAL (100 * MILLISECOND)
#define MEMFD_INTERVAL (100 * MILLISECOND)

static void fall_back(struct wall *wall, const char *mechanism, bool hard)
{
    if (wall->value != NO_LIMIT && !wall->enforced_by)
        *wall = (struct wall){wall->value, mechanism, hard};
}

void walls_init(struct walls *walls, const struct policy *policy, const struct engine *engine)
{
    *walls = (struct walls){.policy = policy,
                            .proc = -1,
                            .disk = -1,
                            .guest_holds_pids = engine && engine->has_guest,
                            .guest_has_cgroup = engine && engine->is_machine};
    struct wall *held = walls->held;
    held[WALL_MEMORY].value = policy->memory_bytes;
    held[WALL_CPU].value = policy->millicores;
    held[WALL_PIDS].value = policy->pids;
    held[WALL_DISK].value = policy->disk_bytes;
    held[WALL_TIMEOUT].value = policy->timeout_ms;
    if (engine && policy->memory_bytes != NO_LIMIT)
        held[WALL_MEMORY].value += engine->extra_memory;
    if (engine && policy->pids != NO_LIMIT)
        held[WALL_PIDS].value = MIN(policy->pids + engine->extra_tasks, MOST_TASKS);
}

bool walls_complete(struct walls *walls, const struct host_mounts *mounts, struct result *result,
                    struct error *error)
{
    const struct policy *policy = walls->policy;
    struct wall *chosen = memcpy(result->walls, walls->held, sizeof walls->held);
    chosen[WALL_MEMORY].value = policy->memory_bytes;
    chosen[WALL_PIDS].value = policy->pids;
    if (walls->guest_holds_pids)
        chosen[WALL_PIDS].enforced_by = NULL;
    bool cores_suffice =
        walls->cores.pinned && policy->millicores >= (uint64_t)CPU_COUNT(&walls->cores.set) * 1000;
    walls->watch_memory = policy->memory_bytes != NO_LIMIT && !walls->cgroup.holder[WALL_MEMORY];
    walls->watch_pids = policy->pids != NO_LIMIT && !walls->cgroup.holder[WALL_PIDS];
    walls->watch_cpu =
        policy->millicores != NO_LIMIT && !walls->cgroup.holder[WALL_CPU] && !cores_suffice;
    fall_back(&chosen[WALL_MEMORY], "supervisor", false);
    fall_back(&chosen[WALL_CPU], cores_suffice ? "affinity" : "supervisor", cores_suffice);
    fall_back(&chosen[WALL_PIDS], walls->guest_has_cgroup ? "guest_cgroup" : "rlimit", true);
    fall_back(&chosen[WALL_DISK], "tmpfs", true);
    fall_back(&chosen[WALL_TIMEOUT], "supervisor", true);

    if (policy->require_hard && (walls->watch_memory || walls->watch_cpu)) {
        error_set(error,
                  "require_hard is set, but without a cgroup only the supervisor can enforce "
                  "the %s limit",
                  walls->watch_memory ? "memory" : "fractional CPU");
        return fail_advising(error, "%s", advice_cgroups(mounts));
    }
    return true;
}

static bool lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return false;
    limit.rlim_cur = limit.rlim_max = MIN(value, limit.rlim_max);
    return setrlimit(resource, &limit) == 0;
}

bool walls_apply(const struct walls *walls, unsigned others, struct error *error)
{
    if (walls->cores.pinned && sched_setaffinity(0, sizeof walls->cores.set, &walls->cores.set) < 0)
        return fail_errno(error, "cannot hold the command to its cores");
    /* Counted for each user namespace since Linux 5.14, so the caller's other processes are not. */
    if (walls->watch_pids && !lower_limit(RLIMIT_NPROC, walls->held[WALL_PIDS].value + others))
        return fail_errno(error, "cannot limit the number of processes");
    /* A limit of one byte, unlike zero, also keeps a crash from starting the host's core handler.
     */
    if (!lower_limit(RLIMIT_CORE, 1) || !lower_limit(RLIMIT_RTPRIO, 0))
        return fail_errno(error, "cannot set resource limits");
    return true;
}

/* Returns the bytes in use. */
static uint64_t inspect_disk(struct walls *walls)
{
    struct statfs disk;
    if (walls->disk < 0 || fstatfs(walls->disk, &disk) < 0)
        return 0;
    if (walls->policy->disk_bytes != NO_LIMIT && (disk.f_bavail == 0 || disk.f_ffree == 0))
        walls->hit[WALL_DISK] = true;
    uint64_t used = (disk.f_blocks - disk.f_bfree) * (uint64_t)disk.f_bsize;
    for (int i = 0; i <= MOST_SIZED_TMPFS && walls->sized[i] >= 0; i++)
        if (fstatfs(walls->sized[i], &disk) == 0)
            used += (disk.f_blocks - disk.f_bfree) * (uint64_t)disk.f_bsize;
    return used;
}

/* Files on the run's disk are memory too, as they are to a cgroup. Mapped ones count once. */
static uint64_t memory_of(const struct walls *walls, const struct usage *usage, uint64_t disk_bytes)
{
    return usage->private_bytes +
           MAX(usage->shared_bytes, usage->nameless_bytes + disk_bytes + walls->memfd_bytes);
}

static void inspect_memory(struct walls *walls, const struct usage *quick, uint64_t disk_bytes)
{
    int64_t now = clock_now();
    if (now >= walls->next_memfd_scan) {
        walls->memfd_bytes = usage_memfd_bytes(walls->proc);
        walls->next_memfd_scan = now + MAX(MEMFD_INTERVAL, 20 * (clock_now() - now));
    }
    uint64_t used = memory_of(walls, quick, disk_bytes);
    /* The quick figures cannot tell whether shared memory and files are the same pages. */
    if (used + MIN(quick->shared_bytes, disk_bytes + walls->memfd_bytes) >
        walls->held[WALL_MEMORY].value) {
        struct usage exact = usage_measure(walls->proc, USAGE_EXACT);
        used = memory_of(walls, &exact, disk_bytes);
    }
    walls->peak_bytes = MAX(walls->peak_bytes, used);
    /* Twice in a row, because between vfork and exec a child shows all of its parent's memory. */
    walls->memory_strikes = used > walls->held[WALL_MEMORY].value ? walls->memory_strikes + 1 : 0;
    walls->hit[WALL_MEMORY] |= walls->memory_strikes >= 2;
}

/* A bucket that fills at the allowed rate, and holds a tenth of a second's worth. */
static bool inspect_cpu(struct walls *walls, const struct usage *usage)
{
    int64_t now = clock_now();
    int64_t rate = (int64_t)walls->policy->millicores;
    int64_t passed = walls->cpu_checked_at ? now - walls->cpu_checked_at : WATCH_INTERVAL;
    int64_t used = MAX(usage->cpu_us - walls->cpu_used_us, 0);
    walls->cpu_credit_us = MIN(walls->cpu_credit_us + passed * rate / 1000 - used, rate * 100);
    walls->cpu_used_us = usage->cpu_us;
    walls->cpu_checked_at = now;
    return walls->cpu_credit_us < 0;
}

struct inspection walls_inspect(struct walls *walls)
{
    int64_t start = clock_now();
    struct inspection inspection = {.next = start + CGROUP_INTERVAL};
    uint64_t disk_bytes = inspection.disk_bytes = inspect_disk(walls);
    /* Version 1 kills only the largest process, and the run must not go on without it. */
    walls->hit[WALL_MEMORY] |= cgroup_wall_was_hit(&walls->cgroup, WALL_MEMORY);
    if (walls->watch_memory || walls->watch_pids || walls->watch_cpu) {
        struct usage usage = usage_measure(walls->proc, walls->watch_cpu ? USAGE_CPU : USAGE_QUICK);
        walls->hit[WALL_PIDS] |= walls->watch_pids && usage.tasks >= walls->held[WALL_PIDS].value &&
                                 walls->policy->pids > 1;
        inspection.over_cpu = walls->watch_cpu && inspect_cpu(walls, &usage);
        if (walls->watch_memory)
            inspect_memory(walls, &usage, disk_bytes);
        /* With many processes the watch slows down rather than take more than a tenth of a core. */
        int64_t now = clock_now();
        inspection.next = now + (walls->memory_strikes > 0
                                     ? 2 * MILLISECOND
                                     : MIN(MAX(WATCH_INTERVAL, 10 * (now - start)), SECOND / 4));
    }
    inspection.out_of_memory = walls->hit[WALL_MEMORY];
    return inspection;
}

void walls_conclude(struct walls *walls, uint64_t last_tasks, struct result *result,
                    struct arena *arena)
{
    inspect_disk(walls);
    walls->hit[WALL_MEMORY] |= cgroup_wall_was_hit(&walls->cgroup, WALL_MEMORY);
    walls->hit[WALL_MEMORY] |=
        walls->policy->memory_bytes != NO_LIMIT && (walls->guest_hits & 1U << WALL_MEMORY);
    /* The kernel does not tell of a fork that an rlimit refused. A full sandbox is all that can be
     * seen, and it is worth a word only if the command then failed. */
    if (walls->guest_has_cgroup)
        walls->hit[WALL_PIDS] =
            walls->policy->pids != NO_LIMIT && (walls->guest_hits & 1U << WALL_PIDS);
    else if (walls->policy->pids != NO_LIMIT && (walls->watch_pids || walls->guest_holds_pids))
        walls->hit[WALL_PIDS] = (walls->hit[WALL_PIDS] || last_tasks >= walls->policy->pids) &&
                                result_exit_code(result) != 0;
    else
        walls->hit[WALL_PIDS] = cgroup_wall_was_hit(&walls->cgroup, WALL_PIDS);
    for (int wall = 0; wall < WALL_COUNT; wall++)
        if (walls->hit[wall])
            result_hit_wall(result, arena, wall);
    uint64_t counted = cgroup_peak_memory(&walls->cgroup);
    result->peak_memory_bytes =
        counted ? counted : MAX(result->peak_memory_bytes, walls->peak_bytes);
}

void walls_release(struct walls *walls)
{
    cgroup_destroy(&walls->cgroup);
    cores_release(&walls->cores);
}
