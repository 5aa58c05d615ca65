/* What the parsers of JSON and TOML share. Whatever fails here has set the reader's error. */
#pragma once

#include "cli/mcp/wrap/document.h"

struct reader {
    struct document *document;
    const char *at;
    struct error *error;
    void *members; /* a search tree of every member, by table and key */
    size_t values;
};

static inline bool reader_take(struct reader *reader, const char *token)
{
    bool found = strncmp(reader->at, token, strlen(token)) == 0;
    reader->at += found ? strlen(token) : 0;
    return found;
}

/* reader.c */
/* Says what is wrong at the reader's place. */
void reader_complain(struct reader *reader, const char *problem);
#define reader_fail(reader, problem) (reader_complain(reader, problem), false)
/* Adds an empty table to `parent`, which is NULL for the root. `key` is NULL in a list. */
struct node *reader_add(struct reader *reader, struct node *parent, const char *key);
struct node *reader_find(const struct reader *reader, struct node *table, const char *key);
void reader_close(struct reader *reader);

/* quoted.c: each starts at the opening quote. */
bool read_string(struct reader *reader, struct node *node);
bool read_quoted_key(struct reader *reader, const char **key);

/* jsonc.c and toml.c */
bool read_jsonc(struct reader *reader, struct node *root);
bool read_toml(struct reader *reader, struct node *root);
