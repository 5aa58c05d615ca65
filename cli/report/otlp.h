/* A run as an OpenTelemetry span, in OTLP's JSON encoding. */
#pragma once

#include <jansson.h>

/* Returns $TRACEPARENT if it is valid by W3C's Trace Context, or NULL. */
const char *otlp_trace_parent(void);
/* Builds an export request with one span. `start` is a `start` or `refusal` record. `end` is the
 * run's `end` record, the same refusal, or NULL if the log has no end for it. */
json_t *otlp_request(const json_t *start, const json_t *end);
/* Puts a record that has no trace of its own below the span of its live sandbox. `sandbox` is that
 * sandbox's start record, or NULL. */
void otlp_join_sandbox(json_t *record, const json_t *sandbox);
