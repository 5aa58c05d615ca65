/* The configurations of MCP clients: the two parsers, and the edits of bx mcp wrap. */
#include "backends/base/json.h"
#include "cli/mcp/wrap/internal.h"
#include "test/fuzz/fuzz.h"

static struct document document_of(struct arena *arena, enum syntax syntax, const char *bytes,
                                   size_t size)
{
    return (struct document){.arena = arena, .syntax = syntax, .text = bytes, .length = size};
}

static void require_same(const struct node *node, const json_t *value)
{
    size_t count = 0;
    REQUIRE(value && (node->kind == NODE_TABLE) == json_is_object(value) &&
            (node->kind == NODE_LIST) == json_is_array(value) &&
            (node->kind == NODE_STRING) == json_is_string(value));
    REQUIRE(node->kind != NODE_STRING || text_equal(node->text, json_string_value(value)));
    for_each_child (child, node) {
        require_same(child, child->key ? json_object_get(value, child->key)
                                       : json_array_get(value, count));
        count++;
    }
    REQUIRE(count == json_object_size(value) + json_array_size(value));
}

/* Strict JSON reads as it does with jansson. */
void fuzz_jsonc(struct arena *arena, const char *bytes, size_t size)
{
    struct document document = document_of(arena, SYNTAX_JSON, bytes, size);
    auto_json value = json_loadb(bytes, size, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, NULL);
    bool good = document_parse(&document, &(struct error){0});
    if (!value || strlen(bytes) < size)
        return;
    REQUIRE(good);
    require_same(document.root, value);
}

static void replace_strings(struct document *document, const struct node *node, const char *text)
{
    if (node->kind == NODE_STRING)
        edit_string(document, node, text);
    for_each_child (child, node)
        replace_strings(document, child, text);
}

static void require_replaced(const struct node *before, const struct node *after, const char *text)
{
    REQUIRE(before->kind == after->kind && node_count(before) == node_count(after));
    REQUIRE(!before->key || text_equal(before->key, after->key));
    REQUIRE(!before->text ||
            text_equal(after->text, before->kind == NODE_STRING ? text : before->text));
    const struct node *other = after->first;
    for_each_child (child, before) {
        require_replaced(child, other, text);
        other = other->next;
    }
}

/* Each string's place is exact: with all of them replaced, the rest reads as before. */
void fuzz_toml(struct arena *arena, const char *bytes, size_t size)
{
    const char *text = "\"'\\\n\x7f#é";
    struct document before = document_of(arena, SYNTAX_TOML, bytes, size);
    struct error error;
    if (!document_parse(&before, &error))
        return;
    replace_strings(&before, before.root, text);
    struct document after = document_edited(&before);
    REQUIRE(document_parse(&after, &error));
    require_replaced(before.root, after.root, text);
}

/* The result is valid, strict JSON stays strict, and a second wrapping changes nothing. */
void fuzz_wrap(struct arena *arena, const char *bytes, size_t size)
{
    for (enum syntax syntax = SYNTAX_JSON; syntax <= SYNTAX_TOML; syntax++) {
        struct document once = document_of(arena, syntax, bytes, size);
        struct error error;
        if (!wrap_document(&(struct wrapping){.arena = arena}, &once, NULL, &error)) {
            REQUIRE(!text_after(error.message, "the result"));
            continue;
        }
        auto_json before = json_loadb(bytes, size, 0, NULL);
        auto_json after = json_loadb(once.text, once.length, 0, NULL);
        REQUIRE(!before || after);
        struct document twice = document_of(arena, syntax, once.text, once.length);
        REQUIRE(wrap_document(&(struct wrapping){.arena = arena}, &twice, NULL, &error) &&
                text_equal(once.text, twice.text));
    }
}
