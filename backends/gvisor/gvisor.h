/* What the pool needs of the gVisor backend. */
#pragma once

#include "backends/jail/jail.h"

/* In the guest, the late root again, through mounts that runsc does not cache: as it is, and with
 * nothing that can be executed. */
#define LIVE_DIRECTORY ENGINE_DIRECTORY "/live"
#define INERT_DIRECTORY ENGINE_DIRECTORY "/inert"

/* Boots a sandbox with the network that `served` needs, and returns when it is gone. */
bool gvisor_park(const struct job *job, const struct policy *served, struct berth *berth,
                 struct result *result);
/* The job for a parked guest whose late root is `root`, as guest_job_write. */
int gvisor_late_job(struct jail *jail, int root, struct error *error);
