/* A run as an OpenTelemetry span, in OTLP's JSON encoding. */
#pragma once

#include <jansson.h>

/* Builds an export request with one span. `start` is a `start` or `refusal` record. `end` is the
 * run's `end` record, the same refusal, or NULL if the log has no end for it. */
json_t *otlp_request(const json_t *start, const json_t *end);
