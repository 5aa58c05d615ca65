/* Parses TOML 1.1. Numbers and dates are never changed, so only their extent is found. */
#include "cli/mcp/wrap/reader.h"

#define DIGITS "0123456789"
#define BARE_KEY "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_-" DIGITS

/* A dotted key, which has been followed up to its last part. */
struct dotted_key {
    struct node *table;
    const char *last, *start, *end;
};

static bool read_value(struct reader *reader, struct node *node);

static void skip_blanks(struct reader *reader)
{
    reader->at += strspn(reader->at, " \t");
}

/* Skips blanks and a comment. Returns whether a line break followed, which it skips too. */
static bool take_line_end(struct reader *reader)
{
    skip_blanks(reader);
    if (*reader->at == '#')
        reader->at += strcspn(reader->at, "\r\n");
    return reader_take(reader, "\n") || reader_take(reader, "\r\n");
}

static void skip_space(struct reader *reader)
{
    while (take_line_end(reader))
        continue;
}

static bool read_key_part(struct reader *reader, struct dotted_key *key)
{
    skip_blanks(reader);
    size_t length = strspn(reader->at, BARE_KEY);
    key->start = reader->at;
    if (length > 0) {
        key->last = text_copy(reader->document->arena, reader->at, length);
        reader->at += length;
    } else if (*reader->at != '"' && *reader->at != '\'') {
        return reader_fail(reader, "expected a key");
    } else if (!read_quoted_key(reader, &key->last)) {
        return false;
    }
    key->end = reader->at;
    skip_blanks(reader);
    return true;
}

/* Reads a key from `key->table` on. The tables that it implies are made with this `origin`. */
static bool read_key(struct reader *reader, struct dotted_key *key, enum node_origin origin)
{
    while (read_key_part(reader, key)) {
        if (!reader_take(reader, "."))
            return true;
        struct node *next = reader_find(reader, key->table, key->last);
        bool open = next && (origin == BY_DOTTED_KEY
                                 ? next->origin == origin || next->origin == BY_LONGER_HEADER
                                 : next->origin != BY_VALUE);
        /* If the key exists and is closed, this reports that it appears twice. */
        if (!open && !(next = reader_add(reader, key->table, key->last)))
            return false;
        if (!open || origin == BY_DOTTED_KEY)
            next->origin = origin;
        key->table = next->kind == NODE_LIST ? next->last : next;
    }
    return false;
}

static bool read_member(struct reader *reader, struct node *table, struct node **added)
{
    struct dotted_key key = {.table = table};
    const char *start = reader->at;
    if (!read_key(reader, &key, BY_DOTTED_KEY))
        return false;
    if (*reader->at != '=')
        return reader_fail(reader, "expected = after a key, as in TOML");
    if (!(*added = reader_add(reader, key.table, key.last)))
        return false;
    (*added)->member = start;
    (*added)->name = key.start;
    (*added)->name_end = key.end;
    (*added)->sign = reader->at++;
    skip_blanks(reader);
    return read_value(reader, *added);
}

static bool read_children(struct reader *reader, struct node *node, enum node_kind kind)
{
    struct node *child = NULL;
    node->kind = kind;
    for (skip_space(reader); !reader_take(reader, kind == NODE_TABLE ? "}" : "]");
         skip_space(reader)) {
        struct node *before = child;
        if (before && !before->comma)
            return reader_fail(reader, kind == NODE_TABLE ? "expected , or }" : "expected , or ]");
        if (kind == NODE_TABLE
                ? !read_member(reader, node, &child)
                : !(child = reader_add(reader, node, NULL)) || !read_value(reader, child))
            return false;
        skip_space(reader);
        child->bracketed = true;
        child->written_before = before;
        child->comma = *reader->at == ',' ? reader->at++ : NULL;
    }
    return true;
}

static bool read_literal(struct reader *reader, struct node *node)
{
    const char *at = reader->at;
    size_t length = strspn(at, BARE_KEY "+.:");
    /* A space may stand between a date and its time. */
    if (length == strlen("2000-01-01") && at[4] == '-' && at[length] == ' ' &&
        strspn(at + length + 1, DIGITS) > 0)
        length += 1 + strspn(at + length + 1, BARE_KEY "+.:");
    node->kind = NODE_LITERAL;
    node->text = text_copy(reader->document->arena, at, length);
    const char *magnitude = node->text + (*at == '+' || *at == '-');
    if (strspn(magnitude, DIGITS) == 0 && !text_in_list(magnitude, "inf nan", ' ') &&
        !text_in_list(node->text, "true false", ' '))
        return reader_fail(reader, "expected a value; a string needs quotes");
    reader->at += length;
    return true;
}

static bool read_value(struct reader *reader, struct node *node)
{
    bool good;
    node->start = reader->at;
    if (reader_take(reader, "{"))
        good = read_children(reader, node, NODE_TABLE);
    else if (reader_take(reader, "["))
        good = read_children(reader, node, NODE_LIST);
    else if (*reader->at == '"' || *reader->at == '\'')
        good = read_string(reader, node);
    else
        good = read_literal(reader, node);
    node->end = reader->at;
    return good;
}

/* Starts after the first bracket of [KEY] or [[KEY]]. Returns the table that the header opens. */
static struct node *read_header(struct reader *reader, struct node *root)
{
    struct dotted_key key = {.table = root};
    bool list = reader_take(reader, "[");
    if (!read_key(reader, &key, BY_LONGER_HEADER))
        return NULL;
    if (!reader_take(reader, list ? "]]" : "]")) {
        reader_complain(reader, "a header lacks its closing bracket");
        return NULL;
    }
    struct node *node = reader_find(reader, key.table, key.last);
    bool open = node && (list ? node->kind == NODE_LIST && node->origin == BY_HEADER
                              : node->origin == BY_LONGER_HEADER);
    if (!open && !(node = reader_add(reader, key.table, key.last)))
        return NULL;
    node->origin = BY_HEADER;
    node->kind = list ? NODE_LIST : NODE_TABLE;
    return list ? reader_add(reader, node, NULL) : node;
}

bool read_toml(struct reader *reader, struct node *root)
{
    struct node *table = root;
    struct node *member;
    for (skip_space(reader); *reader->at; skip_space(reader)) {
        if (reader_take(reader, "[") ? !(table = read_header(reader, root))
                                     : !read_member(reader, table, &member))
            return false;
        if (!take_line_end(reader) && *reader->at)
            return reader_fail(reader, "expected the end of the line");
    }
    return true;
}
