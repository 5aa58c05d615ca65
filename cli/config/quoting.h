/* Parses the text after the "=" in a profile: quotes, lists and comments. */
#pragma once

#include "backends/base/text.h"

struct value_syntax {
    bool list;
    bool quoted_list; /* outside brackets, a quoted "a, b" is still two items */
    bool comments;
    bool tight_comments; /* a comment need not follow white space */
};

/* Gives exactly one item for a plain value, even an empty one, and any number for a list. */
bool quoting_split(struct arena *arena, const char *raw, struct value_syntax syntax,
                   struct strings *items, struct error *error);
/* How many more brackets a line opens than it closes, outside quotes and comments. */
int quoting_depth(const char *line);
/* Whether `raw` opens a list with "[" that a later line is to close. */
bool quoting_is_open_list(const char *raw);
/* `text` spelled so that quoting_split reads it back unchanged. */
const char *quoting_quote(struct arena *arena, const char *text);
/* Splits a tool rule into words. Each is an fnmatch pattern, in which quoted characters are
 * escaped. Returns no words if a quote is not closed. */
struct strings quoting_words(struct arena *arena, const char *text);
