/* Strings: building, splitting, comparing, and making them safe to show. */
#pragma once

#include "backends/base/arena.h"
#include "backends/base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct strings {
    VECTOR_OF(const char *);
};

/* A string that grows. Start with `{.arena = arena}`. */
struct builder {
    struct arena *arena;
    char *data;
    size_t length, capacity;
};

void builder_append(struct builder *builder, const char *bytes, size_t length);
void builder_format(struct builder *builder, const char *format, ...) PRINTF_LIKE(2);
const char *builder_text(const struct builder *builder);

char *text_copy(struct arena *arena, const char *bytes, size_t length);
char *text_format(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);
/* A copy without white space at either end. */
char *text_trim(struct arena *arena, const char *bytes, size_t length);
/* Decodes each %XX of a URL. The result may contain a NUL, so `*length` is set. */
const char *text_unescape_percent(struct arena *arena, const char *bytes, size_t size,
                                  size_t *length);
/* The non-empty pieces between any of the `separators`. */
struct strings text_split(struct arena *arena, const char *text, const char *separators);

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline bool bytes_are_zero(const char *bytes, size_t length)
{
    return length == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0);
}

/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Whether `word` is one of the items that `separator` divides `list` into. */
bool text_in_list(const char *word, const char *list, char separator);
bool strings_contain(const struct strings *strings, const char *text);
void strings_sort(struct strings *strings);
/* Adds NAME=VALUE to a list of such assignments, in the place of an earlier one for that name. */
void environment_assign(struct arena *arena, struct strings *environment, const char *assignment);

/* The length of the well-formed UTF-8 character at `bytes`, or 0. */
size_t text_utf8_length(const char *bytes, size_t available);
bool text_is_utf8(const char *text);
/* `text` with control characters and stray bytes written as \xNN, fit for a terminal. */
const char *text_printable(struct arena *arena, const char *text);
/* The same for a line of a file: it may hold a NUL, and keeps its tabs. */
const char *text_printable_line(struct arena *arena, const char *bytes, size_t length);

/* The state of a scan through a file, chunk by chunk, for control characters that a terminal would
 * act on. Tabs and line endings do not count. */
struct text_scan {
    unsigned char last;
    unsigned pending; /* continuation bytes that the current UTF-8 character still needs */
};
bool text_scan_for_controls(struct text_scan *scan, const char *bytes, size_t length);
/* Whether the last byte was a carriage return, whose newline has not come. */
static inline bool text_scan_is_unfinished(const struct text_scan *scan)
{
    return scan->last == '\r';
}
/* `text` as one word of a shell command, quoted only if it must be. */
const char *text_shell_word(struct arena *arena, const char *text);
/* The same for all the words of a command. */
const char *text_shell_command(struct arena *arena, const char *const *argv);
/* The candidate with the fewest edits from `word`, ignoring case; NULL if there are none. */
const char *text_nearest(const char *word, const struct strings *candidates);

/* Returns sixteen hexadecimal digits that no other call returns. They are not secret. */
const char *text_unique_id(struct arena *arena);
