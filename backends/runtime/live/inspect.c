/* Holds the sandbox as a whole to its limits, and tells each command of those that were hit. */
#include "backends/runtime/live/internal.h"

#include <sys/param.h>
#include <sys/wait.h>

/* Most commands end before the limits need a first look. */
#define FIRST_INSPECTION (10 * MILLISECOND)
/* While no command runs and the memory stays the same. */
#define QUIET_INTERVAL (250 * MILLISECOND)
/* A killed process takes a while to give its memory back. A second one is killed only after this
 * time, or if the sandbox goes on growing. */
#define KILL_INTERVAL (500 * MILLISECOND)
#define KILL_GROWTH (64 * MIB)

void inspect_soon(struct monitor *monitor)
{
    monitor->next_inspection = MIN(monitor->next_inspection, clock_now() + FIRST_INSPECTION);
}

static void free_memory(struct monitor *monitor, uint64_t used)
{
    struct jail *jail = monitor->jail;
    const int64_t now = clock_now();
    if (used > jail->limits.memory_bytes + MEMORY_MARGIN) {
        jail_order(jail, ORDER_SIGNAL_ALL, SIGKILL);
    } else if (now >= monitor->last_kill_at + KILL_INTERVAL ||
               used > monitor->memory_at_last_kill + KILL_GROWTH) {
        channel_offer(*jail->command_channel, &(struct message){.type = ORDER_KILL_LARGEST});
    } else {
        return;
    }
    monitor->memory_kills++;
    monitor->last_kill_at = now;
    monitor->memory_at_last_kill = used;
}

/* An engine is watched even when its guest says that it is empty. */
static bool needs_watching(const struct monitor *monitor)
{
    const struct limits *limits = &monitor->jail->limits;
    if (monitor->end.reason == END_FAILURE || (monitor->empty && !monitor_has_guest(monitor)))
        return false;
    return monitor->running > 0 || limits->watch_memory || limits->watch_cpu ||
           monitor->jail->engine.needs_disk_usage;
}

int64_t inspect_limits(struct monitor *monitor)
{
    struct jail *jail = monitor->jail;
    struct limits *limits = &jail->limits;
    if (!needs_watching(monitor))
        return monitor->next_inspection = NEVER;
    if (monitor->next_inspection == NEVER)
        inspect_soon(monitor);
    if (clock_now() < monitor->next_inspection)
        return monitor->next_inspection;
    memset(limits->hit, 0, sizeof limits->hit);
    struct inspection found = limits_inspect(limits);
    for (struct client *client = monitor->clients; client; client = client->next)
        client->limits_hit |= (unsigned)limits->hit[LIMIT_DISK] << LIMIT_DISK |
                              (unsigned)limits->hit[LIMIT_PIDS] << LIMIT_PIDS;
    jail_report_disk_usage(jail, found.disk_bytes);
    if (found.out_of_memory)
        free_memory(monitor, found.memory_bytes);
    else if (limits->memory_strikes == 0)
        monitor->last_kill_at = 0;
    /* The stop is repeated, since a timer of the command's own can send SIGCONT. */
    if (monitor->end.reason == END_NONE && (found.over_cpu || monitor->throttled)) {
        monitor->throttled = found.over_cpu;
        jail_order(jail, ORDER_SIGNAL_ALL, found.over_cpu ? SIGSTOP : SIGCONT);
    }
    bool quiet = monitor->running == 0 &&
                 ((monitor->resting && !monitor->throttled) || !limits->watch_cpu) &&
                 found.memory_bytes <= monitor->memory_bytes;
    monitor->memory_bytes = found.memory_bytes;
    return monitor->next_inspection = quiet ? clock_now() + QUIET_INTERVAL : found.next;
}

void counters_read(struct monitor *monitor, struct counters *counters, struct arena *arena)
{
    const struct jail *jail = monitor->jail;
    counters->memory =
        monitor->memory_kills + cgroup_limit_hits(&jail->limits.cgroup, LIMIT_MEMORY);
    counters->pids = cgroup_limit_hits(&jail->limits.cgroup, LIMIT_PIDS);
    if (jail->egress)
        egress_read_stats(jail->egress, arena, &counters->network);
}

static void attribute_network(struct client *client, const struct result *now)
{
    const struct result *before = &client->before.network;
    for_each (total, &now->traffic) {
        struct traffic own = *total;
        for_each (earlier, &before->traffic) {
            if (!text_equal(earlier->host, own.host))
                continue;
            own.connections -= earlier->connections;
            own.sent -= earlier->sent;
            own.received -= earlier->received;
        }
        /* The table keeps the last failure, which is an old one if bytes have come since. */
        if (own.received > 0 && own.connections < total->connections)
            own.failure = NULL;
        if (own.connections > 0 || own.sent > 0 || own.received > 0)
            vector_push(&client->arena, &client->result.traffic, own);
    }
    for_each (total, &now->denials) {
        struct denial own = *total;
        for_each (earlier, &before->denials)
            if (text_equal(earlier->what, own.what) && earlier->reason && own.reason &&
                text_equal(earlier->reason, own.reason))
                own.count -= earlier->count;
        if (own.count > 0)
            vector_push(&client->arena, &client->result.denials, own);
    }
}

void counters_attribute(struct monitor *monitor, struct client *client,
                        const struct message *finished)
{
    struct limits *limits = &monitor->jail->limits;
    const struct policy *policy = limits->policy;
    struct counters now = {0};
    counters_read(monitor, &now, &client->arena);
    attribute_network(client, &now.network);
    limits->hit[LIMIT_DISK] = false;
    limits_inspect_disk(limits);
    const uint64_t seen = client->limits_hit;
    const struct pids_evidence pids = {.cgroup_refused = now.pids > client->before.pids,
                                       .guest_refused = finished->limits_hit & 1U << LIMIT_PIDS,
                                       .was_full = (seen & 1U << LIMIT_PIDS) ||
                                                   finished->count >= policy->pids,
                                       .command_failed = finished->number != 0};
    const bool hit[] = {
        [LIMIT_MEMORY] =
            policy->memory_bytes != NO_LIMIT &&
            (now.memory > client->before.memory || (finished->limits_hit & 1U << LIMIT_MEMORY)),
        [LIMIT_PIDS] = policy->pids != NO_LIMIT && limits_pids_were_hit(limits, pids),
        [LIMIT_DISK] = limits->hit[LIMIT_DISK] || (seen & 1U << LIMIT_DISK),
        [LIMIT_TIMEOUT] = seen & 1U << LIMIT_TIMEOUT,
    };
    client->limits_hit = 0;
    for (unsigned limit = 0; limit < COUNT_OF(hit); limit++)
        client->limits_hit |= (uint64_t)hit[limit] << limit;
}
