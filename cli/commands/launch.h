/* Runs one command in a sandbox of its own. */
#pragma once

#include "backends/api/sandbox.h"

/* Completes `plan`, which has been resolved and judged, and runs `options->only_command` in it. */
void launch(struct plan *plan, const struct sandbox_options *options, struct result *result);
