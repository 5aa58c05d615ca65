/* What older builds of runsc need to be fully usable, and newer ones do not get. */
#pragma once

#include "backends/guest/job.h"
#include "backends/gvisor/runsc.h"
#include "backends/jail/jail.h"

void workarounds_apply(const struct runsc *runsc, struct jail *jail,
                       struct guest_settings *settings);

/* preload.c, compiled and embedded when bx is built. */
extern const unsigned char gvisor_preload[];
extern const size_t gvisor_preload_size;
