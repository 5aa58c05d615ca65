/* Reads JSON's strings, and TOML's four kinds. */
#include "cli/mcp/wrap/reader.h"

#include <stdint.h>
#include <stdlib.h>

struct quoted {
    struct reader *reader;
    struct builder text;
    bool toml, multiline, unusable;
};

static bool read_hex(struct reader *reader, size_t count, uint32_t *code)
{
    char digits[9] = {0};
    memcpy(digits, reader->at, strnlen(reader->at, count));
    if (strspn(digits, "0123456789abcdefABCDEF") < count)
        return reader_fail(reader, "an escape lacks its hexadecimal digits");
    *code = (uint32_t)strtoul(digits, NULL, 16);
    reader->at += count;
    return true;
}

static void append_utf8(struct builder *text, uint32_t code)
{
    static const unsigned char first[] = {0, 0xc0, 0xe0, 0xf0};
    size_t more = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    char bytes[4] = {(char)(first[more] | code >> (6 * more))};
    for (size_t i = 1; i <= more; i++)
        bytes[i] = (char)(0x80 | (code >> (6 * (more - i)) & 0x3f));
    builder_append(text, bytes, more + 1);
}

static bool read_code_point(struct quoted *quoted, size_t digits)
{
    struct reader *reader = quoted->reader;
    uint32_t code;
    uint32_t low;
    if (!read_hex(reader, digits, &code))
        return false;
    if (!quoted->toml && code >> 10 == 0xd800 >> 10 && reader_take(reader, "\\u")) {
        if (!read_hex(reader, 4, &low))
            return false;
        if (low >> 10 == 0xdc00 >> 10)
            code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
    }
    bool character = code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
    if (quoted->toml && !character)
        return reader_fail(reader, "an escape names no character");
    quoted->unusable |= !character || code == 0;
    append_utf8(&quoted->text, code);
    return true;
}

/* Starts after the backslash. */
static bool read_escape(struct quoted *quoted)
{
    struct reader *reader = quoted->reader;
    const char *letters = quoted->toml ? "\"\\bfnrte" : "\"\\bfnrt/";
    const char *meanings = quoted->toml ? "\"\\\b\f\n\r\t\033" : "\"\\\b\f\n\r\t/";
    const char *letter = *reader->at ? strchr(letters, *reader->at) : NULL;
    if (letter) {
        builder_append(&quoted->text, meanings + (letter - letters), 1);
        reader->at++;
        return true;
    }
    if (reader_take(reader, "u"))
        return read_code_point(quoted, 4);
    if (quoted->toml && reader_take(reader, "U"))
        return read_code_point(quoted, 8);
    if (quoted->toml && reader_take(reader, "x"))
        return read_code_point(quoted, 2);
    if (!quoted->multiline || reader->at[strspn(reader->at, " \t\r")] != '\n')
        return reader_fail(reader, "an unknown escape; write a backslash as \\\\");
    reader->at += strspn(reader->at, " \t\r\n");
    return true;
}

static bool read_character(struct quoted *quoted)
{
    struct reader *reader = quoted->reader;
    unsigned char byte = (unsigned char)*reader->at;
    if (quoted->multiline && (reader_take(reader, "\n") || reader_take(reader, "\r\n"))) {
        builder_append(&quoted->text, "\n", 1);
        return true;
    }
    if (byte == 0 || byte == '\n' || byte == '\r')
        return reader_fail(reader, "a string lacks its closing quote");
    if (byte < ' ' && !(quoted->toml && byte == '\t'))
        return reader_fail(reader, "a string has a control character");
    size_t length = text_utf8_length(reader->at, strnlen(reader->at, 4));
    if (length == 0)
        return reader_fail(reader, "a string is not UTF-8; save the file as UTF-8");
    builder_append(&quoted->text, reader->at, length);
    reader->at += length;
    return true;
}

/* Most strings are printable ASCII without an escape, and need no buffer that grows. */
static bool take_plain_string(struct reader *reader, struct node *node)
{
    const char *start = reader->at + 1;
    const char *end = start;
    while (*end >= ' ' && *end <= '~' && *end != '\\' && *end != *reader->at)
        end++;
    if (end == start || *end != *reader->at)
        return false;
    node->kind = NODE_STRING;
    node->text = text_copy(reader->document->arena, start, (size_t)(end - start));
    reader->at = end + 1;
    return true;
}

bool read_string(struct reader *reader, struct node *node)
{
    if (take_plain_string(reader, node))
        return true;
    struct quoted quoted = {.reader = reader,
                            .text = {.arena = reader->document->arena},
                            .toml = reader->document->syntax == SYNTAX_TOML};
    bool escapes = *reader->at == '"';
    const char *three = escapes ? "\"\"\"" : "'''";
    quoted.multiline = quoted.toml && reader_take(reader, three);
    const char *closing = quoted.multiline ? three : three + 2;
    if (!quoted.multiline)
        reader->at++;
    else if (!reader_take(reader, "\n"))
        reader_take(reader, "\r\n");
    while (!reader_take(reader, closing))
        if (!(escapes && reader_take(reader, "\\") ? read_escape(&quoted)
                                                   : read_character(&quoted)))
            return false;
    /* Up to two quotes before the closing three belong to the text. */
    for (int i = 0; quoted.multiline && i < 2 && reader_take(reader, three + 2); i++)
        builder_append(&quoted.text, three, 1);
    node->kind = quoted.unusable ? NODE_UNUSABLE : NODE_STRING;
    node->text = quoted.unusable ? NULL : builder_text(&quoted.text);
    return true;
}

bool read_quoted_key(struct reader *reader, const char **key)
{
    struct node string;
    if (!read_string(reader, &string))
        return false;
    *key = string.text;
    return *key || reader_fail(reader, "a key has a NUL or half a character");
}
