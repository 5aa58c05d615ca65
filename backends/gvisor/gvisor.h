/* What the pool needs of the gVisor backend. */
#pragma once

#include "backends/jail/jail.h"

/* Boots a sandbox with the network that `served` needs, and returns when it is gone. */
bool gvisor_park(const struct job *job, const struct policy *served, struct berth *berth,
                 struct result *result);
/* The job for a parked guest whose late root is `root`, as guest_job_write. */
int gvisor_late_job(struct jail *jail, int root, struct error *error);
