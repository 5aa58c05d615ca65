/* The file of --result. */
#pragma once

#include "cli/gate/gate.h"

/* Call this once the request's plan is begun, and before the run. A run whose result cannot be
 * written must not start, and the command could make the path lead elsewhere. */
bool result_file_open(struct gate *gate, const char *path, int *file, struct result *result);
/* Whether it names a file, and not one of the caller's descriptors. */
bool result_file_is_path(const char *path);
