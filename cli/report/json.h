/* The result of a run as JSON. */
#pragma once

#include "backends/api/backend.h"
#include "backends/base/json.h"

/* The result object of bx-run(1). `policy` is NULL if the run never got that far. */
json_t *json_result(const char *id, const struct policy *policy, const struct result *result);
/* The part of the result that says how the run ended, without its output. */
json_t *json_outcome(const struct result *result);
/* The milliseconds that each phase of the run took. */
json_t *json_timings(const struct result *result);
json_t *json_notices(const struct result *result);
