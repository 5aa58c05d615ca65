/* A JSON or TOML file as a tree in which each value knows its place in the text, so that a value
 * can be changed and every other byte kept. jansson keeps neither places nor comments. */
#pragma once

#include "backends/base/text.h"

enum syntax { SYNTAX_JSON, SYNTAX_TOML };

enum node_kind {
    NODE_TABLE,
    NODE_LIST,
    NODE_STRING,
    NODE_LITERAL, /* a number, a date, true or false */
    NODE_NULL,
    NODE_UNUSABLE, /* a string with a NUL or half a surrogate pair, which no command can be given */
};

/* How a table or a list came to be. TOML lets a later line add to it only in some of these. */
enum node_origin { BY_VALUE, BY_HEADER, BY_LONGER_HEADER, BY_DOTTED_KEY };

struct node {
    enum node_kind kind;
    enum node_origin origin;
    unsigned depth;
    bool bracketed;   /* it is written between braces or brackets, with commas between neighbours */
    bool removed;     /* by an edit */
    const char *key;  /* NULL in a list */
    const char *text; /* of a string or a literal */
    struct node *parent, *first, *last, *next;
    struct node *written_before; /* in the same braces; with dotted keys, its parent may differ */

    /* Places in the text, or NULL. The examples are for `env.PATH = "/bin",`. */
    const char *member;          /* the start of the whole key: env */
    const char *name, *name_end; /* its last part: PATH */
    const char *sign;            /* the = or the : */
    const char *start, *end;     /* the value */
    const char *comma;           /* the one after the value */
};

#define for_each_child(child, holder)                                                              \
    for (struct node *child = (holder) ? (holder)->first : NULL; child; child = child->next)

struct edit {
    const char *start, *end, *replacement;
};

struct document {
    struct arena *arena;
    enum syntax syntax;
    const char *text; /* a NUL follows it */
    size_t length;
    struct node *root;
    struct {
        VECTOR_OF(struct edit);
    } edits;
};

static inline bool node_is(const struct node *node, enum node_kind kind)
{
    return node && node->kind == kind;
}

/* document.c */
/* Sets `root` from the fields before it. An error gives the line, and never quotes a value, which
 * may be an API key. */
bool document_parse(struct document *document, struct error *error);
/* The member of a table. NULL if there is no table or no such member, or if its value is null. */
struct node *node_get(const struct node *table, const char *key);
/* The text of such a member, or "". */
const char *node_text_at(const struct node *table, const char *key);
size_t node_count(const struct node *node);
/* The keys that lead to `node`, joined by dots. */
const char *node_path(struct arena *arena, const struct node *node);

/* edit.c: these record changes, which document_edited then makes. */
void edit_string(struct document *document, const struct node *string, const char *text);
/* Makes a list of strings hold `words`, which are at least as many as it has. */
void edit_list(struct document *document, const struct node *list, const struct strings *words);
/* Adds the member `key`, a list of strings, after the member `sibling`. */
void edit_add_list(struct document *document, const struct node *sibling, const char *key,
                   const struct strings *words);
/* Members of one table must be removed in the order in which they are written. */
void edit_remove(struct document *document, struct node *member);
/* The text with all the changes, as a document that is not parsed yet. */
struct document document_edited(struct document *document);
