/* Builds a document's tree for a parser, within the limits, and reports the parser's errors. */
#include "cli/mcp/wrap/reader.h"

#include <search.h>
#include <stdint.h>

enum { MOST_LEVELS = 2048, MOST_VALUES = 2000000 };

/* Names what the user cannot see at this place. */
static const char *invisible(const char *at)
{
    if (!*at)
        return ", at the end of the file";
    if (text_after(at, "\u00a0"))
        return ", but there is a no-break space";
    return at[0] == '\r' && at[1] != '\n' ? ", but there is a CR without an LF" : "";
}

void reader_complain(struct reader *reader, const char *problem)
{
    const char *text = reader->document->text;
    size_t line = 1;
    size_t column = 1;
    for (const char *at = text + (text_after(text, "\ufeff") ? 3 : 0); at < reader->at; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + ((*at & 0xc0) != 0x80);
    }
    error_set(reader->error, "line %zu, column %zu: %s%s", line, column, problem,
              invisible(reader->at));
}

static int by_table_and_key(const void *first, const void *second)
{
    const struct node *a = first;
    const struct node *b = second;
    if (a->parent != b->parent)
        return (uintptr_t)a->parent < (uintptr_t)b->parent ? -1 : 1;
    return strcmp(a->key, b->key);
}

struct node *reader_find(const struct reader *reader, struct node *table, const char *key)
{
    struct node *const *found =
        tfind(&(struct node){.parent = table, .key = key}, &reader->members, by_table_and_key);
    return found ? *found : NULL;
}

struct node *reader_add(struct reader *reader, struct node *parent, const char *key)
{
    struct arena *arena = reader->document->arena;
    struct node *node = arena_alloc(arena, sizeof *node);
    *node = (struct node){.parent = parent, .key = key, .depth = parent ? parent->depth + 1 : 0};
    struct node *const *known = key ? tsearch(node, &reader->members, by_table_and_key) : &node;
    const char *problem = NULL;
    if (!known)
        problem = "out of memory";
    else if (*known != node)
        problem = text_format(arena, "the key '%.100s' appears twice", key);
    else if (node->depth > MOST_LEVELS)
        problem = text_format(arena, "more than %d levels of nesting", MOST_LEVELS);
    else if (++reader->values > MOST_VALUES)
        problem = text_format(arena, "more than %d values", MOST_VALUES);
    if (problem) {
        reader_complain(reader, problem);
        return NULL;
    }
    if (parent) {
        *(parent->last ? &parent->last->next : &parent->first) = node;
        parent->last = node;
    }
    return node;
}

/* The nodes belong to the arena. */
static void keep_node(void *node)
{
    (void)node;
}

void reader_close(struct reader *reader)
{
    tdestroy(reader->members, keep_node);
}
