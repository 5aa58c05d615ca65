/* The file of --result. */
#pragma once

#include "cli/gate/gate.h"

/* Opened first: a run whose result cannot be written must not start, and once the command has run,
 * the path may lead elsewhere. */
bool result_file_open(struct gate *gate, const char *path, int *file, struct job *job,
                      struct result *result);
