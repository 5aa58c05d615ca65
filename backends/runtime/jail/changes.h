/* Counts what a command changed in a workspace that is about to be thrown away. */
#pragma once

#include "backends/api/plan.h"

/* `layer` is the overlay's upper directory, or with `whole` the copy of the workspace. */
uint64_t changes_count(const struct plan *plan, int layer, bool whole);
