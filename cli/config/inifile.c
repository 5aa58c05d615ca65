/* inih parses the sections and keys. In its default build it also cuts lines at 200 bytes, joins an
 * indented line to the one above, and cuts values at " ;" even inside quotes. So it is given each
 * line without indentation and without its value, which this file keeps whole. */
#include "cli/config/inifile.h"

#include "cli/config/quoting.h"

#include <ini.h>
#include <stdio.h>

#define BOM "\xef\xbb\xbf"

/* inih's own limits are 49 for a section and 199 for a line. */
enum { LONGEST_SECTION = 48, LONGEST_NAME = 128 };

struct reader {
    struct arena *arena;
    const char *label;
    const char *rest; /* the part of the file that has not been read */
    int line;         /* the number of the last line read */
    int entry_line;   /* the line on which the current entry began */
    const char *value;
    struct ini_entries *entries;
    struct error *error;
    bool failed;
};

/* Returns the next line, with no-break spaces as spaces and without byte order marks. Web pages and
 * word processors leave the former, and concatenated files have the latter on any line. Nothing
 * after the first quote is changed. */
static const char *next_line(struct reader *reader)
{
    const char *start = reader->rest;
    size_t length = strcspn(start, "\r\n");
    reader->rest += length + (text_after(start + length, "\r\n") ? 2 : start[length] != '\0');
    reader->line++;
    struct builder line = {.arena = reader->arena};
    const char *quoted = start + strcspn(start, "\"'\r\n");
    for (const char *at = start; at < start + length; at++) {
        if (at < quoted && text_after(at, BOM)) {
            at += strlen(BOM) - 1;
        } else if (at < quoted && text_after(at, "\u00a0")) {
            builder_append(&line, " ", 1);
            at++;
        } else {
            builder_append(&line, at, 1);
        }
    }
    return text_trim(reader->arena, builder_text(&line), line.length);
}

/* A list in brackets may continue over several lines. */
static const char *whole_value(struct reader *reader, const char *first)
{
    struct builder value = {.arena = reader->arena};
    builder_format(&value, "%s", first);
    bool open = quoting_is_open_list(first);
    while (open && *reader->rest) {
        const char *line = next_line(reader);
        builder_format(&value, "\n%s", line);
        open = quoting_depth(line) >= 0;
    }
    return builder_text(&value);
}

static bool check_header(struct reader *reader, const char *line, size_t *length)
{
    const char *close = strchr(line, ']');
    if (!close)
        return fail(reader->error, "the section name has no closing ]");
    if (close - line > LONGEST_SECTION)
        return fail(reader->error, "the section name is longer than %d bytes", LONGEST_SECTION - 1);
    const char *after = close + 1 + strspn(close + 1, " \t");
    *length = (size_t)(close + 1 - line);
    return strchr("#;", *after) ||
           fail(reader->error, "'%.40s' follows the section name; start a new line", after);
}

static bool check_entry(struct reader *reader, const char *line, size_t *length)
{
    *length = strcspn(line, "=:#;");
    if (*length == 0 || (line[*length] != '=' && line[*length] != ':'))
        return fail(reader->error, "expected KEY = VALUE or [SECTION], not '%.60s'", line);
    if (*length > LONGEST_NAME)
        return fail(reader->error, "the key is longer than %d bytes", LONGEST_NAME);
    reader->value = whole_value(reader, line + ++*length);
    return true;
}

static char *read_line(char *buffer, int size, void *context)
{
    struct reader *reader = context;
    if (!*reader->rest || reader->failed)
        return NULL;
    const char *line = next_line(reader);
    size_t length = 0;
    reader->entry_line = reader->line;
    if (!strchr("#;", *line))
        reader->failed = !(*line == '[' ? check_header : check_entry)(reader, line, &length);
    snprintf(buffer, (size_t)size, "%.*s\n", (int)length, line);
    return reader->failed ? NULL : buffer;
}

static int store_entry(void *context, const char *section, const char *name, const char *value)
{
    struct reader *reader = context;
    struct arena *arena = reader->arena;
    (void)value;
    section = text_trim(arena, section, strlen(section));
    vector_push(arena, reader->entries,
                {.name = text_format(arena, "%s%s%s", section, *section ? "." : "", name),
                 .raw = reader->value,
                 .origin = text_format(arena, "%s:%d", reader->label, reader->entry_line)});
    return 1;
}

bool inifile_parse(struct arena *arena, const char *label, const char *bytes, size_t length,
                   struct ini_entries *entries, struct error *error)
{
    if (memchr(bytes, '\0', length)) {
        bool utf16 = text_after(bytes, "\xff\xfe") || text_after(bytes, "\xfe\xff");
        return fail(error, "%s: the file is %s; save it as UTF-8", label,
                    utf16 ? "UTF-16" : "not text");
    }
    struct reader reader = {.arena = arena,
                            .label = label,
                            .rest = text_copy(arena, bytes, length),
                            .entries = entries,
                            .error = error};
    *entries = (struct ini_entries){0};
    int bad_line = ini_parse_stream(read_line, &reader, store_entry, &reader);
    if (reader.failed)
        return fail_within(error, "%s:%d", label, reader.entry_line);
    return bad_line == 0 ||
           fail(error, "%s:%d: expected KEY = VALUE or [SECTION]", label, bad_line);
}
