/* What the pool and the probe need of the gVisor backend. */
#pragma once

#include "backends/gvisor/runsc.h"
#include "backends/runtime/guest/job.h"
#include "backends/runtime/jail/jail.h"

/* Whether the guest uses the jail's network in place of one of its own. */
bool gvisor_uses_jail_network(const struct policy *policy);
/* Runs a job without any workaround, on the jail's network and with a terminal; see probe.h. */
bool gvisor_run_probe(const struct job *job, const struct runsc *runsc, struct result *result);

/* Boots a sandbox with the network that `served` needs, and returns when it is gone. */
bool gvisor_park(const struct job *job, const struct policy *served, struct berth *berth,
                 struct result *result);
/* The job for a guest that was parked, with the places that it is to mount. */
struct guest_job *gvisor_late_job(struct jail *jail);
