/* Counts what a command changed in a workspace that is about to be thrown away. */
#pragma once

#include "backends/jail/view/view.h"

/* `layer` is the overlay's upper directory, or with `whole` the copy of the workspace. */
uint64_t changes_count(const struct view *view, int layer, bool whole);
