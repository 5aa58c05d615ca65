/* What the pool needs of the gVisor backend. */
#pragma once

#include "backends/guest/job.h"
#include "backends/jail/jail.h"

/* Boots a sandbox with the network that `served` needs, and returns when it is gone. */
bool gvisor_park(const struct job *job, const struct policy *served, struct berth *berth,
                 struct result *result);
/* The job for a guest that was parked, with the places that it is to mount. */
struct guest_job *gvisor_late_job(struct jail *jail);
