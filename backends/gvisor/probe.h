/* Finds out which faults a runsc has, by trying them in a sandbox, once for each binary. */
#pragma once

#include "backends/gvisor/internal.h"

/* Reads the cache, or else runs a sandbox that is confined as `wanted` will be. If that fails,
 * every fault is assumed and nothing is cached: the run goes ahead, and reports what is wrong
 * itself. Returns false if a signal has ended the probe, and so the run, whose `result` then says
 * so. */
bool probe_runsc(struct faults *faults, const struct runsc *runsc, const struct jail *wanted,
                 struct result *result);
/* Only reads the cache. Returns false if the faults of this runsc are not in it. */
bool probe_recall(struct faults *faults, const struct runsc *runsc, struct arena *arena);
