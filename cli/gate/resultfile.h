/* The file of --result. */
#pragma once

#include "cli/gate/gate.h"

/* Call this once the request's plan is begun, and before the run. A run whose result cannot be
 * written must not start, and the command could make the path lead elsewhere. */
bool result_file_open(struct gate *gate, const char *path, int *file, struct result *result);
/* Whether it is a path, or a descriptor of a file that a path leads to. */
bool result_file_has_name(const char *path);
