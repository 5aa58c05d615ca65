/* Quantities as people write them. A parser returns false for anything it does not fully read. */
#pragma once

#include "backends/base/arena.h"

#include <stdbool.h>
#include <stdint.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* Bytes. 512m, 512MB, 512Mi and 512MiB are all 512 * 1024 * 1024. */
bool units_parse_size(const char *text, uint64_t *bytes);
/* Milliseconds, from 90, 90s, 1.5m, 1m30s or 250ms. */
bool units_parse_duration(const char *text, uint64_t *milliseconds);
/* Thousandths of a core, from 2, 0.5 or 500m. */
bool units_parse_cores(const char *text, uint64_t *millicores);
bool units_parse_count(const char *text, uint64_t *count);

/* Each returns the shortest exact spelling, which the parsers read back to the same value. */
const char *units_size(struct arena *arena, uint64_t bytes);
const char *units_duration(struct arena *arena, uint64_t milliseconds);
const char *units_cores(struct arena *arena, uint64_t millicores);
const char *units_count(struct arena *arena, uint64_t count);

/* Formats a size for display, rounded up to a whole number of a suitable unit. */
const char *units_rough_size(struct arena *arena, uint64_t bytes);
/* Formats seconds since the epoch: in UTC by RFC 3339 if `exact` is set, and otherwise in local
 * time for display. */
const char *units_moment(struct arena *arena, int64_t seconds, bool exact);
