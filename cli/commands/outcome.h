/* Reports the result of `bx run`, `bx start` or `bx exec`, as their options ask. */
#pragma once

#include "cli/config/options.h"
#include "cli/store/workspace_io.h"

#include <jansson.h>

/* `object` is the result as JSON, or NULL if the options do not ask for that; this takes over the
 * reference. `file` is that of --result, or -1. Returns bx's exit status, unless it passes an
 * interrupt on to bx. */
int outcome_report(const struct options *options, const struct result *result,
                   const struct workspace_io *io, json_t *object, int file);
