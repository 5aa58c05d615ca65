/* Parses a document, and finds things in its tree. */
#include "cli/mcp/wrap/reader.h"

bool document_parse(struct document *document, struct error *error)
{
    struct reader reader = {.document = document, .at = document->text, .error = error};
    if (strlen(document->text) < document->length) {
        error_set(error, "it has NUL bytes, as a file in UTF-16 has");
        return fail_advising(error, "save it as UTF-8");
    }
    reader_take(&reader, "\ufeff");
    document->root = reader_add(&reader, NULL, NULL);
    bool good = document->syntax == SYNTAX_TOML ? read_toml(&reader, document->root)
                                                : read_jsonc(&reader, document->root);
    reader_close(&reader);
    return good;
}

struct node *node_get(const struct node *table, const char *key)
{
    for_each_child (member, table)
        if (member->key && text_equal(member->key, key))
            return member->kind == NODE_NULL ? NULL : member;
    return NULL;
}

const char *node_text_at(const struct node *table, const char *key)
{
    const struct node *member = node_get(table, key);
    return member && member->text ? member->text : "";
}

size_t node_count(const struct node *node)
{
    size_t count = 0;
    for_each_child (child, node)
        count++;
    return count;
}

const char *node_path(struct arena *arena, const struct node *node)
{
    const char *above = node->parent ? node_path(arena, node->parent) : "";
    if (!node->key)
        return above;
    return text_format(arena, "%.300s%s%.100s", above, *above ? "." : "", node->key);
}
