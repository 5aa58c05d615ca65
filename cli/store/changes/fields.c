/* Writes and reads fields. */
#include "cli/store/changes/fields.h"

#include "backends/base/fd.h"
#include "backends/base/units.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define LARGEST_FILE (4 * GIB)

void fields_put_text(struct builder *out, const char *text)
{
    builder_append(out, text ? text : "", strlen(text ? text : "") + 1);
}

void fields_put_number(struct builder *out, int64_t number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, number);
    fields_put_text(out, digits);
}

struct fields fields_read(struct arena *arena, int directory, const char *name)
{
    size_t size = 0;
    auto_fd file = openat(directory, name, O_RDONLY | O_CLOEXEC);
    const char *bytes = file < 0 ? NULL : fd_read_all(arena, file, LARGEST_FILE, &size);
    return (struct fields){bytes, bytes ? bytes + size : NULL, !bytes || !size || bytes[size - 1]};
}

const char *fields_take_text(struct fields *fields)
{
    const char *text = fields->at;
    fields->damaged = !fields_remain(fields);
    if (fields->damaged)
        return "";
    fields->at += strlen(text) + 1;
    return text;
}

const char *fields_take_optional(struct fields *fields)
{
    const char *text = fields_take_text(fields);
    return *text ? text : NULL;
}

int64_t fields_take_number(struct fields *fields)
{
    return strtoll(fields_take_text(fields), NULL, 10);
}

void fields_put_tally(struct builder *out, const struct tally *tally)
{
    const uint64_t counts[] = {tally->added, tally->modified, tally->deleted, tally->guarded};
    for_each_in (count, counts)
        fields_put_number(out, (int64_t)*count);
}

struct tally fields_take_tally(struct fields *fields)
{
    uint64_t counts[4];
    for_each_in (count, counts)
        *count = (uint64_t)fields_take_number(fields);
    return (struct tally){counts[0], counts[1], counts[2], counts[3]};
}
