/* A run as an OpenTelemetry span, in OTLP's JSON encoding. */
#pragma once

#include <jansson.h>

/* An export request with one span. `start` is a start or a refusal; `end` is its end, the same
 * refusal, or NULL for a run that has none on record. */
json_t *otlp_request(const json_t *start, const json_t *end);
