/* String helpers. Nothing here touches the operating system. */
#include "backends/base/text.h"

#include "backends/base/clock.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/random.h>
#include <unistd.h>

static char *builder_extend(struct builder *builder, size_t length)
{
    if (!builder->data || builder->length + length >= builder->capacity) {
        builder->capacity = builder->length * 2 + length + 32;
        char *larger = arena_alloc(builder->arena, builder->capacity);
        builder->data = builder->data ? memcpy(larger, builder->data, builder->length) : larger;
    }
    builder->length += length;
    builder->data[builder->length] = '\0';
    return builder->data + builder->length - length;
}

void builder_append(struct builder *builder, const char *bytes, size_t length)
{
    memcpy(builder_extend(builder, length), bytes, length);
}

static void __attribute__((format(printf, 2, 0)))
builder_vformat(struct builder *builder, const char *format, va_list arguments)
{
    char small[256];
    va_list again;
    va_copy(again, arguments);
    int printed = vsnprintf(small, sizeof small, format, arguments);
    size_t length = printed < 0 ? 0 : (size_t)printed;
    if (length < sizeof small)
        builder_append(builder, small, length);
    else
        vsnprintf(builder_extend(builder, length), length + 1, format, again);
    va_end(again);
}

void builder_format(struct builder *builder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    builder_vformat(builder, format, arguments);
    va_end(arguments);
}

const char *builder_text(const struct builder *builder)
{
    return builder->data ? builder->data : "";
}

char *text_copy(struct arena *arena, const char *bytes, size_t length)
{
    return memcpy(arena_alloc(arena, length + 1), bytes, length);
}

char *text_format(struct arena *arena, const char *format, ...)
{
    struct builder builder = {.arena = arena};
    va_list arguments;
    va_start(arguments, format);
    builder_vformat(&builder, format, arguments);
    va_end(arguments);
    return builder.data;
}

char *text_trim(struct arena *arena, const char *bytes, size_t length)
{
    while (length > 0 && isspace((unsigned char)bytes[length - 1]))
        length--;
    size_t start = 0;
    while (start < length && isspace((unsigned char)bytes[start]))
        start++;
    return text_copy(arena, bytes + start, length - start);
}

struct strings text_split(struct arena *arena, const char *text, const char *separators)
{
    struct strings pieces = {0};
    char *position = NULL;
    for (char *piece = strtok_r(text_copy(arena, text, strlen(text)), separators, &position); piece;
         piece = strtok_r(NULL, separators, &position))
        vector_push(arena, &pieces, piece);
    return pieces;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t tail = strlen(suffix);
    return length >= tail && text_equal(text + length - tail, suffix);
}

bool text_in_list(const char *word, const char *list, char separator)
{
    size_t length = strlen(word);
    while (*list) {
        const char *end = strchrnul(list, separator);
        if ((size_t)(end - list) == length && memcmp(list, word, length) == 0)
            return true;
        list = *end ? end + 1 : end;
    }
    return false;
}

static int by_bytes(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void environment_assign(struct arena *arena, struct strings *environment, const char *assignment)
{
    size_t name_and_sign = strcspn(assignment, "=") + 1;
    for_each (known, environment) {
        if (strncmp(*known, assignment, name_and_sign) == 0) {
            *known = assignment;
            return;
        }
    }
    vector_push(arena, environment, assignment);
}

void strings_sort(struct strings *strings)
{
    if (strings->count > 1)
        qsort(strings->items, strings->count, sizeof *strings->items, by_bytes);
}

bool strings_contain(const struct strings *strings, const char *text)
{
    for_each (item, strings)
        if (text_equal(*item, text))
            return true;
    return false;
}

size_t text_utf8_length(const char *bytes, size_t available)
{
    const unsigned char *at = (const unsigned char *)bytes;
    if (at[0] < 0x80)
        return 1;
    size_t length = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    if (at[0] < 0xc2 || at[0] > 0xf4 || length > available)
        return 0;
    /* The range of the second byte excludes overlong forms, surrogates and values past U+10FFFF. */
    int low = at[0] == 0xe0 ? 0xa0 : at[0] == 0xf0 ? 0x90 : 0x80;
    int high = at[0] == 0xed ? 0x9f : at[0] == 0xf4 ? 0x8f : 0xbf;
    if (at[1] < low || at[1] > high)
        return 0;
    for (size_t i = 2; i < length; i++)
        if ((at[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

static const char *escape(struct arena *arena, const char *text, size_t size, bool keep_tabs)
{
    struct builder shown = {.arena = arena};
    for (const char *end = text + size; text < end;) {
        unsigned char first = (unsigned char)text[0];
        size_t length = text_utf8_length(text, (size_t)(end - text));
        bool c1_control = length == 2 && first == 0xc2 && (unsigned char)text[1] < 0xa0;
        if (length == 0 || (first < 0x20 && !(keep_tabs && first == '\t')) || first == 0x7f ||
            c1_control) {
            builder_format(&shown, "\\x%02x", first);
            length = 1;
        } else {
            builder_append(&shown, text, length);
        }
        text += length;
    }
    return builder_text(&shown);
}

const char *text_printable(struct arena *arena, const char *text)
{
    return escape(arena, text, strlen(text), false);
}

const char *text_printable_line(struct arena *arena, const char *bytes, size_t length)
{
    return escape(arena, bytes, length, true);
}

bool text_scan_for_controls(struct text_scan *scan, const char *bytes, size_t length)
{
    bool found = false;
    for (const char *end = bytes + length; bytes < end; scan->last = (unsigned char)*bytes++) {
        unsigned char byte = (unsigned char)*bytes;
        bool continues = byte >= 0x80 && byte < 0xc0 && scan->pending > 0;
        found |= (byte < 0x20 && byte != '\t' && byte != '\n' && byte != '\r') || byte == 0x7f ||
                 (scan->last == '\r' && byte != '\n') ||
                 (byte >= 0x80 && byte < 0xa0 && (!continues || scan->last == 0xc2));
        scan->pending = continues     ? scan->pending - 1
                        : byte < 0xc2 ? 0
                        : byte < 0xe0 ? 1
                        : byte < 0xf0 ? 2
                                      : 3;
    }
    return found;
}

const char *text_shell_word(struct arena *arena, const char *text)
{
    const char *at = text;
    while (*at && (isalnum((unsigned char)*at) || strchr("/._-+:,@%", *at)))
        at++;
    if (*text && !*at)
        return text;
    struct builder word = {.arena = arena};
    for (at = text; *at; at++)
        builder_append(&word, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    return text_format(arena, "'%s'", builder_text(&word));
}

/* Returns the edit distance between the first 63 bytes of two words. Swapping two adjacent letters
 * counts as one edit. */
static int edit_distance(const char *a, const char *b)
{
    enum { MOST = 63 };
    int cost[MOST + 1][MOST + 1] = {{0}};
    int rows = (int)strnlen(a, MOST);
    int columns = (int)strnlen(b, MOST);
    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool same = tolower((unsigned char)a[i - 1]) == tolower((unsigned char)b[j - 1]);
            int best = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + !same);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

const char *text_nearest(const char *word, const struct strings *candidates)
{
    const char *nearest = NULL;
    int least = INT_MAX;
    for_each (candidate, candidates) {
        /* Prefers a candidate that contains the word or is part of it: "mem" and "memory_limit"
         * should both suggest "memory", despite their edit distance. */
        bool overlap = strlen(word) >= 3 && strlen(*candidate) >= 3 &&
                       (strcasestr(*candidate, word) || strcasestr(word, *candidate));
        int distance = edit_distance(word, *candidate) * (overlap ? 1 : 4);
        if (distance < least) {
            least = distance;
            nearest = *candidate;
        }
    }
    return nearest;
}

const char *text_shell_command(struct arena *arena, const char *const *argv)
{
    struct builder command = {.arena = arena};
    for (; *argv; argv++)
        builder_format(&command, "%s%s", command.length ? " " : "", text_shell_word(arena, *argv));
    return builder_text(&command);
}

bool text_is_utf8(const char *text)
{
    size_t left = strlen(text);
    for (size_t length; left > 0 && (length = text_utf8_length(text, left)); left -= length)
        text += length;
    return left == 0;
}

const char *text_unescape_percent(struct arena *arena, const char *bytes, size_t size,
                                  size_t *length)
{
    struct builder plain = {.arena = arena};
    for (const char *at = bytes, *end = bytes + size; at < end; at++) {
        bool escaped = *at == '%' && end - at > 2 && isxdigit((unsigned char)at[1]) &&
                       isxdigit((unsigned char)at[2]);
        char byte = (char)(escaped ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
        builder_append(&plain, &byte, 1);
        at += escaped ? 2 : 0;
    }
    *length = plain.length;
    return builder_text(&plain);
}

const char *text_unique_id(struct arena *arena)
{
    uint64_t id;
    /* An id is a label, not a secret, so early in a boot the clock will do. */
    if (getrandom(&id, sizeof id, GRND_NONBLOCK) != sizeof id)
        id = (uint64_t)clock_now() << 22 ^ (uint64_t)getpid();
    return text_format(arena, "%016" PRIx64, id);
}
