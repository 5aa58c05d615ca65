/* What the doctor says of a runsc. */
#pragma once

#include "backends/api/result.h"
#include "backends/gvisor/runsc.h"
#include "cli/doctor/checks.h"

/* `trial` is the result of a run on it. Whether that did what it should is left to the caller. */
struct finding gvisor_finding(struct arena *arena, const struct runsc *runsc,
                              const struct result *trial);
