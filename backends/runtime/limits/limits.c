/* Chooses a mechanism for each limit, and does the watching that is left to the supervisor. */
#include "backends/runtime/limits/limits.h"

#include "backends/base/clock.h"
#include "backends/base/units.h"
#include "backends/runtime/advice.h"
#include "backends/runtime/limits/usage.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#define MOST_TASKS UINT64_C(4194304) /* all that the kernel can have */
#define WATCH_INTERVAL (20 * MILLISECOND)
#define CGROUP_INTERVAL (100 * MILLISECOND)
#define MEMFD_INTERVAL (100 * MILLISECOND)

static void fall_back(struct limit *limit, const char *mechanism, bool hard)
{
    if (limit->value != NO_LIMIT && !limit->enforced_by)
        *limit = (struct limit){limit->value, mechanism, hard};
}

void limits_init(struct limits *limits, const struct policy *policy, const struct engine *engine,
                 bool live)
{
    *limits = (struct limits){.policy = policy,
                              .live = live,
                              .proc = -1,
                              .disk = -1,
                              .process_counter = engine->process_counter};
    struct limit *held = limits->held;
    held[LIMIT_MEMORY].value = policy->memory_bytes;
    held[LIMIT_CPU].value = policy->millicores;
    held[LIMIT_PIDS].value = policy->pids;
    held[LIMIT_DISK].value = policy->disk_bytes;
    held[LIMIT_TIMEOUT].value = policy->timeout_ms;
    if (policy->memory_bytes != NO_LIMIT)
        limits->memory_bytes = held[LIMIT_MEMORY].value += engine->extra_memory;
    /* The supervisor must kill a command before the kernel kills the engine, and needs time for it.
     */
    if (policy->memory_bytes != NO_LIMIT && live && engine->holds_commands_memory &&
        !policy->require_hard)
        held[LIMIT_MEMORY].value += MEMORY_MARGIN;
    /* A live sandbox has a standby process. */
    if (policy->pids != NO_LIMIT)
        held[LIMIT_PIDS].value = MIN(policy->pids + engine->extra_tasks + live, MOST_TASKS);
}

bool limits_complete(struct limits *limits, struct arena *arena, struct error *error)
{
    const struct policy *policy = limits->policy;
    struct limit *chosen = memcpy(limits->reported, limits->held, sizeof limits->held);
    chosen[LIMIT_MEMORY].value = policy->memory_bytes;
    chosen[LIMIT_PIDS].value = policy->pids;
    if (limits->process_counter != COUNTED_BY_HOST)
        chosen[LIMIT_PIDS].enforced_by = NULL;
    bool cores_suffice = limits->cores.pinned &&
                         policy->millicores >= (uint64_t)CPU_COUNT(&limits->cores.set) * 1000;
    if (limits->held[LIMIT_MEMORY].value > limits->memory_bytes)
        chosen[LIMIT_MEMORY].enforced_by = NULL;
    limits->watch_memory = policy->memory_bytes != NO_LIMIT && !chosen[LIMIT_MEMORY].enforced_by;
    limits->watch_pids = policy->pids != NO_LIMIT && !limits->cgroup.holder[LIMIT_PIDS];
    limits->watch_cpu =
        policy->millicores != NO_LIMIT && !limits->cgroup.holder[LIMIT_CPU] && !cores_suffice;
    fall_back(&chosen[LIMIT_MEMORY], "supervisor", false);
    fall_back(&chosen[LIMIT_CPU], cores_suffice ? "affinity" : "supervisor", cores_suffice);
    fall_back(&chosen[LIMIT_PIDS],
              limits->process_counter == COUNTED_BY_GUEST_CGROUP ? "guest_cgroup" : "rlimit", true);
    fall_back(&chosen[LIMIT_DISK], "tmpfs", true);
    fall_back(&chosen[LIMIT_TIMEOUT], "supervisor", true);

    if (policy->require_hard && (limits->watch_memory || limits->watch_cpu)) {
        error_set(error,
                  "require_hard is set, but without a cgroup only the supervisor can enforce "
                  "the %s limit",
                  limits->watch_memory ? "memory" : "fractional CPU");
        return fail_advising(error, "%s", host_cgroup_advice(arena));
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

bool limits_apply(const struct limits *limits, unsigned others, struct error *error)
{
    if (limits->cores.pinned &&
        sched_setaffinity(0, sizeof limits->cores.set, &limits->cores.set) < 0)
        return fail_errno(error, "cannot hold the command to its cores");
    /* Since Linux 5.14 this is counted for each user namespace, so the caller's other processes do
     * not count. */
    if (limits->watch_pids && !lower_limit(RLIMIT_NPROC, limits->held[LIMIT_PIDS].value + others))
        return fail_errno(error, "cannot limit the number of processes");
    /* A limit of one byte, unlike zero, also keeps a crash from starting the host's core handler.
     */
    if (!lower_limit(RLIMIT_CORE, 1) || !lower_limit(RLIMIT_RTPRIO, 0))
        return fail_errno(error, "cannot set resource limits");
    return true;
}

void limits_restart_cpu(struct limits *limits)
{
    if (limits->watch_cpu && limits->proc >= 0)
        limits->cpu_used_us = usage_measure(limits->proc, USAGE_CPU).cpu_us;
    limits->cpu_checked_at = limits->cpu_credit_us = 0;
}

uint64_t limits_inspect_disk(struct limits *limits)
{
    struct statfs disk;
    if (limits->disk < 0 || fstatfs(limits->disk, &disk) < 0)
        return 0;
    if (limits->policy->disk_bytes != NO_LIMIT && (disk.f_bavail == 0 || disk.f_ffree == 0))
        limits->hit[LIMIT_DISK] = true;
    uint64_t used = (disk.f_blocks - disk.f_bfree) * (uint64_t)disk.f_bsize;
    for (int i = 0; i <= MOST_SIZED_TMPFS && limits->sized[i] >= 0; i++)
        if (fstatfs(limits->sized[i], &disk) == 0)
            used += (disk.f_blocks - disk.f_bfree) * (uint64_t)disk.f_bsize;
    return used;
}

/* Files on the run's disk are memory too, as they are to a cgroup. Mapped ones count once. */
static uint64_t memory_of(const struct limits *limits, const struct usage *usage,
                          uint64_t disk_bytes)
{
    return usage->private_bytes +
           MAX(usage->shared_bytes, usage->nameless_bytes + disk_bytes + limits->memfd_bytes);
}

/* Returns the bytes in use. */
static uint64_t inspect_memory(struct limits *limits, const struct usage *quick,
                               uint64_t disk_bytes)
{
    int64_t now = clock_now();
    if (now >= limits->next_memfd_scan) {
        limits->memfd_bytes = usage_memfd_bytes(limits->proc);
        limits->next_memfd_scan = now + MAX(MEMFD_INTERVAL, 20 * (clock_now() - now));
    }
    uint64_t used = memory_of(limits, quick, disk_bytes);
    /* The quick figures cannot tell whether shared memory and files are the same pages. */
    if (used + MIN(quick->shared_bytes, disk_bytes + limits->memfd_bytes) > limits->memory_bytes) {
        struct usage exact = usage_measure(limits->proc, USAGE_EXACT);
        used = memory_of(limits, &exact, disk_bytes);
    }
    limits->peak_bytes = MAX(limits->peak_bytes, used);
    /* It must be over the limit twice in a row, because between vfork and exec a child shows all of
     * its parent's memory. */
    limits->memory_strikes = used > limits->memory_bytes ? limits->memory_strikes + 1 : 0;
    limits->hit[LIMIT_MEMORY] |= limits->memory_strikes >= 2;
    return used;
}

/* A token bucket that fills at the allowed rate, and holds a tenth of a second's worth. */
static bool inspect_cpu(struct limits *limits, const struct usage *usage)
{
    int64_t now = clock_now();
    int64_t rate = (int64_t)limits->policy->millicores;
    int64_t passed = limits->cpu_checked_at ? now - limits->cpu_checked_at : WATCH_INTERVAL;
    int64_t used = MAX(usage->cpu_us - limits->cpu_used_us, 0);
    limits->cpu_credit_us = MIN(limits->cpu_credit_us + passed * rate / 1000 - used, rate * 100);
    limits->cpu_used_us = usage->cpu_us;
    limits->cpu_checked_at = now;
    return limits->cpu_credit_us < 0;
}

struct inspection limits_inspect(struct limits *limits)
{
    int64_t start = clock_now();
    struct inspection inspection = {.next = start + CGROUP_INTERVAL};
    uint64_t disk_bytes = inspection.disk_bytes = limits_inspect_disk(limits);
    /* Version 1 kills only the largest process, and the run must not go on without it. */
    limits->hit[LIMIT_MEMORY] |=
        !limits->live && cgroup_limit_was_hit(&limits->cgroup, LIMIT_MEMORY);
    if (limits->watch_memory || limits->watch_pids || limits->watch_cpu) {
        struct usage usage =
            usage_measure(limits->proc, limits->watch_cpu ? USAGE_CPU : USAGE_QUICK);
        limits->hit[LIMIT_PIDS] |= limits->watch_pids &&
                                   usage.tasks >= limits->held[LIMIT_PIDS].value &&
                                   limits->policy->pids > 1;
        inspection.over_cpu = limits->watch_cpu && inspect_cpu(limits, &usage);
        if (limits->watch_memory)
            inspection.memory_bytes = inspect_memory(limits, &usage, disk_bytes);
        /* With many processes, inspections become rarer, so that they take at most a tenth of a
         * core. */
        int64_t now = clock_now();
        inspection.next = now + (limits->memory_strikes > 0
                                     ? 2 * MILLISECOND
                                     : MIN(MAX(WATCH_INTERVAL, 10 * (now - start)), SECOND / 4));
    }
    inspection.out_of_memory = limits->hit[LIMIT_MEMORY];
    return inspection;
}

/* The kernel does not report a fork that an rlimit has refused. bx can see only that the sandbox
 * was full, and mentions that only if the command failed. */
bool limits_pids_were_hit(const struct limits *limits, struct pids_evidence evidence)
{
    if (limits->process_counter == COUNTED_BY_GUEST_CGROUP)
        return evidence.guest_refused;
    if (limits->watch_pids || limits->process_counter == COUNTED_BY_GUEST_RLIMIT)
        return evidence.was_full && evidence.command_failed;
    return evidence.cgroup_refused;
}

void limits_conclude(struct limits *limits, uint64_t last_tasks, struct result *result,
                     struct arena *arena)
{
    limits_inspect_disk(limits);
    limits->hit[LIMIT_MEMORY] |= cgroup_limit_was_hit(&limits->cgroup, LIMIT_MEMORY);
    limits->hit[LIMIT_MEMORY] |=
        limits->policy->memory_bytes != NO_LIMIT && (limits->guest_hits & 1U << LIMIT_MEMORY);
    limits->hit[LIMIT_PIDS] =
        limits->policy->pids != NO_LIMIT &&
        limits_pids_were_hit(
            limits, (struct pids_evidence){
                        .cgroup_refused = cgroup_limit_was_hit(&limits->cgroup, LIMIT_PIDS),
                        .guest_refused = limits->guest_hits & 1U << LIMIT_PIDS,
                        .was_full = limits->hit[LIMIT_PIDS] || last_tasks >= limits->policy->pids,
                        .command_failed = result_exit_code(result) != 0});
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        if (limits->hit[limit])
            result_hit_limit(result, arena, limit);
    uint64_t counted = cgroup_peak_memory(&limits->cgroup);
    result->peak_memory_bytes =
        counted ? counted : MAX(result->peak_memory_bytes, limits->peak_bytes);
}

void limits_release(struct limits *limits)
{
    cgroup_destroy(&limits->cgroup);
    cores_release(&limits->cores);
}
