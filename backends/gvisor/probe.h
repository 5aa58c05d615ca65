/* Finds out which faults a runsc has, by trying them in a sandbox, once for each binary. */
#pragma once

#include "backends/gvisor/faults.h"
#include "backends/gvisor/runsc.h"
#include "backends/runtime/guest/job.h"
#include "backends/runtime/jail/jail.h"

/* Reads the cache, or else runs a sandbox that is confined as that of `job` would be. If that
 * fails, every fault is assumed and nothing is cached: the job goes ahead, and says for itself what
 * is wrong. False if a signal has ended the probe, and so the job, whose `result` then says so. */
bool probe_runsc(struct faults *faults, const struct runsc *runsc, const struct job *job,
                 struct result *result);
/* Only reads the cache. False if the faults of this runsc are not in it. */
bool probe_recall(struct faults *faults, const struct runsc *runsc, struct arena *arena);
/* Gives the probe's command the streams that trials.c expects. */
void probe_arrange_streams(struct jail *jail, struct guest_settings *settings);
