/* Parses JSON with comments and trailing commas, as VS Code, Zed and opencode do. */
#include "cli/mcp/wrap/reader.h"

static bool read_value(struct reader *reader, struct node *node);

static bool skip_space(struct reader *reader)
{
    for (;;) {
        reader->at += strspn(reader->at, " \t\r\n");
        if (reader_take(reader, "//")) {
            reader->at += strcspn(reader->at, "\r\n");
        } else if (text_after(reader->at, "/*")) {
            const char *end = strstr(reader->at + 2, "*/");
            if (!end)
                return reader_fail(reader, "a comment lacks its closing */");
            reader->at = end + 2;
        } else {
            return true;
        }
    }
}

static bool take_digits(struct reader *reader)
{
    size_t count = strspn(reader->at, "0123456789");
    reader->at += count;
    return count > 0;
}

static bool take_number(struct reader *reader)
{
    reader_take(reader, "-");
    if (!(reader_take(reader, "0") || take_digits(reader)) ||
        (reader_take(reader, ".") && !take_digits(reader)))
        return false;
    if (!reader_take(reader, "e") && !reader_take(reader, "E"))
        return true;
    if (!reader_take(reader, "+"))
        reader_take(reader, "-");
    return take_digits(reader);
}

static bool read_literal(struct reader *reader, struct node *node)
{
    node->kind = reader_take(reader, "null") ? NODE_NULL : NODE_LITERAL;
    if (node->kind == NODE_NULL)
        return true;
    if (!reader_take(reader, "true") && !reader_take(reader, "false") && !take_number(reader))
        return reader_fail(reader, "expected a value; a string needs double quotes");
    node->text =
        text_copy(reader->document->arena, node->start, (size_t)(reader->at - node->start));
    return true;
}

/* Reads a key and its colon, and adds the member. */
static bool read_key(struct reader *reader, struct node *table, struct node **added)
{
    const char *name = reader->at;
    const char *key;
    if (*name != '"')
        return reader_fail(reader, "expected a key in double quotes, or }");
    if (!read_quoted_key(reader, &key) || !(*added = reader_add(reader, table, key)))
        return false;
    (*added)->member = (*added)->name = name;
    (*added)->name_end = reader->at;
    if (!skip_space(reader))
        return false;
    (*added)->sign = reader->at;
    return reader_take(reader, ":") ? skip_space(reader) : reader_fail(reader, "expected :");
}

static bool read_children(struct reader *reader, struct node *node, enum node_kind kind)
{
    const char *closing = kind == NODE_TABLE ? "}" : "]";
    node->kind = kind;
    while (skip_space(reader)) {
        struct node *before = node->last;
        struct node *child = NULL;
        if (reader_take(reader, closing))
            return true;
        if (before && !before->comma)
            return reader_fail(reader, kind == NODE_TABLE ? "expected , or }" : "expected , or ]");
        if (kind == NODE_TABLE ? !read_key(reader, node, &child)
                               : !(child = reader_add(reader, node, NULL)))
            return false;
        if (!read_value(reader, child) || !skip_space(reader))
            return false;
        child->bracketed = true;
        child->written_before = before;
        child->comma = *reader->at == ',' ? reader->at++ : NULL;
    }
    return false;
}

static bool read_value(struct reader *reader, struct node *node)
{
    bool good;
    node->start = reader->at;
    if (reader_take(reader, "{"))
        good = read_children(reader, node, NODE_TABLE);
    else if (reader_take(reader, "["))
        good = read_children(reader, node, NODE_LIST);
    else
        good = *reader->at == '"' ? read_string(reader, node) : read_literal(reader, node);
    node->end = reader->at;
    return good;
}

bool read_jsonc(struct reader *reader, struct node *root)
{
    return skip_space(reader) && read_value(reader, root) && skip_space(reader) &&
           (!*reader->at || reader_fail(reader, "expected the end of the file"));
}
