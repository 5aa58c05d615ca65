/* A run's side of the pool: it leases a sandbox that has booted, and becomes its supervisor. A
 * backend calls lease_request, and if that succeeds, lease_adopt in the place of guest_boot. */
#pragma once

#include "backends/runtime/guest/host.h"

/* What a slot process says about its sandbox. Both sides are the same build of bx. */
struct offer {
    struct identity identity;
    cpu_set_t cores;
    bool pinned;
    int versions[CGROUP_LIMITS]; /* of the cgroup that enforces each limit, or 0 */
};

struct lease {
    bool held;
    int slot; /* the connection to the slot process */
    int handles[HANDLE_COUNT];
    struct offer offer;
    pid_t helpers[2];
    /* Until this is set, nothing has run or been used up, and a cold start can take over. */
    bool committed;
};

/* Returns false if no pool has a sandbox for the jail's policy. Otherwise lease_release must
 * follow, after jail_destroy. */
bool lease_request(struct lease *lease, const struct jail *jail, const char *engine_stamp);
/* Makes the leased sandbox the jail, which has been through jail_open, and gives it its files, its
 * network and `config`. */
bool lease_adopt(struct lease *lease, struct jail *jail, struct guest_config *config,
                 struct result *result);
/* After a failure that is not `committed`: makes the jail ready for a cold start. */
void lease_abandon(struct lease *lease, struct jail *jail);
void lease_release(struct lease *lease);
