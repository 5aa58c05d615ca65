/* What a runsc with faults needs to be fully usable. */
#pragma once

#include "backends/gvisor/faults.h"
#include "backends/runtime/guest/job.h"
#include "backends/runtime/jail/jail.h"

void workarounds_apply(const struct faults *faults, struct jail *jail,
                       struct guest_settings *settings);

/* preload.c, compiled and embedded when bx is built. */
extern const unsigned char gvisor_preload[];
extern const size_t gvisor_preload_size;
