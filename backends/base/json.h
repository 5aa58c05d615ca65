/* Helpers for reading and writing JSON with jansson. */
#pragma once

#include "backends/base/text.h"

#include <jansson.h>

#define auto_json __attribute__((cleanup(json_decrefp))) json_t *

/* A string from any bytes, with U+FFFD for those that are not UTF-8; null for NULL. */
json_t *json_from_text(const char *text);
/* An array of such strings. `texts` ends with a NULL, or is NULL. */
json_t *json_from_texts(const char *const *texts);
/* Sets `name` to such a string. If the bytes are not UTF-8, also sets NAME_base64 to the exact
 * bytes. */
void json_set_bytes(json_t *object, const char *name, const char *bytes, size_t length);
/* Copies of the strings in an array, up to the first item that is not a string. */
struct strings json_leading_texts(struct arena *arena, const json_t *array);
/* A run's level as "L0" to "L3", or null for a negative one, which means that it is unknown. */
json_t *json_from_level(int level);
/* The string under `name`, or "". */
const char *json_text_at(const json_t *object, const char *name);
/* `value` on one line, with its newline. Takes over the reference. */
const char *json_line(struct arena *arena, json_t *value);
