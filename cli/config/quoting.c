/* Splits and unquotes values. Quotes count only around a whole item, so an apostrophe in a path is
 * just an apostrophe. */
#include "cli/config/quoting.h"

#include <ctype.h>
#include <stdlib.h>

#define BLANK " \t\n"

struct scanner {
    struct arena *arena;
    const char *start, *at;
    struct value_syntax syntax;
    bool bracketed;
    struct error *error;
    const char *closed; /* just past the last closing quote or bracket */
};

static bool at_comment(const struct scanner *scanner)
{
    const char *at = scanner->at;
    return scanner->syntax.comments && (*at == '#' || *at == ';') &&
           (scanner->syntax.tight_comments || at == scanner->closed ||
            (at > scanner->start && strchr(BLANK, at[-1])));
}

static void skip_blanks(struct scanner *scanner)
{
    for (scanner->at += strspn(scanner->at, BLANK); at_comment(scanner);
         scanner->at += strspn(scanner->at, BLANK))
        scanner->at = strchrnul(scanner->at, '\n');
}

/* Reads an escape inside double quotes. A backslash before any other character stays a backslash.
 */
static char read_escape(const char **at)
{
    const char *next = *at + 1;
    if (next[0] == 'x' && isxdigit((unsigned char)next[1]) && isxdigit((unsigned char)next[2]) &&
        !text_after(next, "x00")) {
        *at += 3;
        return (char)strtol((char[]){next[1], next[2], '\0'}, NULL, 16);
    }
    if (!*next || !strchr("\\\"nt", *next))
        return '\\';
    *at = next;
    return (char)(*next == 'n' ? '\n' : *next == 't' ? '\t' : *next);
}

static const char *read_quoted(struct scanner *scanner)
{
    struct builder item = {.arena = scanner->arena};
    char quote = *scanner->at;
    for (scanner->at++; *scanner->at != quote; scanner->at++) {
        if (!*scanner->at || *scanner->at == '\n') {
            error_set(scanner->error, "a %c quote is not closed", quote);
            return NULL;
        }
        char letter = *scanner->at;
        if (quote == '"' && letter == '\\')
            letter = read_escape(&scanner->at);
        builder_append(&item, &letter, 1);
    }
    scanner->closed = ++scanner->at;
    return builder_text(&item);
}

static const char *read_bare(struct scanner *scanner)
{
    const char *from = scanner->at;
    if (text_after(from, "\u201c") || text_after(from, "\u2018")) {
        error_set(scanner->error, "the value starts with a curly quote; use \" or '");
        return NULL;
    }
    for (int depth = 0; *scanner->at && !at_comment(scanner); scanner->at++) {
        char letter = *scanner->at;
        depth += (letter == '[') - (letter == ']');
        if ((scanner->syntax.list && (letter == ',' || letter == '\n')) ||
            (scanner->bracketed && depth < 0))
            break;
    }
    return text_trim(scanner->arena, from, (size_t)(scanner->at - from));
}

static bool read_items(struct scanner *scanner, struct strings *items)
{
    bool list = scanner->syntax.list;
    for (;;) {
        skip_blanks(scanner);
        bool quoted = *scanner->at == '"' || *scanner->at == '\'';
        const char *item = quoted ? read_quoted(scanner) : read_bare(scanner);
        if (!item)
            return false;
        struct strings parts = {.items = &item, .count = *item || !list};
        if (list && quoted && scanner->syntax.quoted_list && !scanner->bracketed &&
            strchr(item, ',')) {
            parts = text_split(scanner->arena, item, ",");
            for_each (part, &parts)
                *part = text_trim(scanner->arena, *part, strlen(*part));
        }
        for_each (part, &parts)
            if (**part || !list)
                vector_push(scanner->arena, items, *part);
        skip_blanks(scanner);
        if (!list || *scanner->at != ',')
            break;
        scanner->at++;
    }
    if (scanner->bracketed) {
        if (*scanner->at != ']')
            return fail(scanner->error, *scanner->at ? "a comma is missing in the list"
                                                     : "the list has no closing ]");
        scanner->closed = ++scanner->at;
        skip_blanks(scanner);
    }
    return !*scanner->at ||
           fail(scanner->error, "'%.40s' follows the end of the value; quote all of it or none",
                scanner->at);
}

/* "[ab]*.key" is a pattern, not a list: something other than a comment follows its bracket. */
static bool starts_list(const char *text)
{
    if (*text != '[')
        return false;
    const char *after = text + 1 + strcspn(text + 1, "]\"', \t\n[");
    return *after != ']' || strchr("#;", after[1 + strspn(after + 1, BLANK)]);
}

bool quoting_split(struct arena *arena, const char *raw, struct value_syntax syntax,
                   struct strings *items, struct error *error)
{
    struct scanner scanner = {arena, raw, raw + strspn(raw, BLANK), syntax, false, error};
    scanner.bracketed = syntax.list && starts_list(scanner.at);
    scanner.at += scanner.bracketed;
    *items = (struct strings){0};
    /* inifile.c has joined the following lines to an open bracket. They must not silently become
     * part of a value that is not a list. */
    if (syntax.comments && !scanner.bracketed &&
        quoting_is_open_list(text_copy(arena, raw, strcspn(raw, "\n"))))
        return fail(error, "the value starts with a [ that is not closed; put it in quotes");
    return read_items(&scanner, items);
}

int quoting_depth(const char *line)
{
    int depth = 0;
    char quote = '\0';
    for (const char *at = line; *at; at++) {
        bool starts_item = at == line || strchr(BLANK ",[", at[-1]);
        if (quote == '"' && at[0] == '\\' && at[1])
            at++;
        else if (quote && *at == quote)
            quote = '\0';
        else if (!quote && starts_item && strchr("\"'", *at))
            quote = *at;
        else if (!quote && starts_item && strchr("#;", *at))
            break;
        else if (!quote)
            depth += (*at == '[') - (*at == ']');
    }
    return depth;
}

bool quoting_is_open_list(const char *raw)
{
    return raw[strspn(raw, BLANK)] == '[' && quoting_depth(raw) > 0;
}

const char *quoting_quote(struct arena *arena, const char *text)
{
    if (*text && !strpbrk(text, "\"'#;,[]\\ ") && !(*text & 0x80) && !strstr(text, "\u00a0") &&
        !strstr(text, "\ufeff") && text_equal(text_printable(arena, text), text))
        return text;
    struct builder escaped = {.arena = arena};
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            builder_append(&escaped, "\\", 1);
        builder_append(&escaped, text, 1);
    }
    return text_format(arena, "\"%s\"", text_printable(arena, builder_text(&escaped)));
}

struct strings quoting_words(struct arena *arena, const char *text)
{
    struct strings words = {0};
    while (*(text += strspn(text, BLANK))) {
        struct builder word = {.arena = arena};
        char quote = '\0';
        for (; *text && (quote || !strchr(BLANK, *text)); text++) {
            if (quote ? *text == quote : strchr("\"'", *text) != NULL)
                quote = (char)(quote ? '\0' : *text);
            else
                builder_format(&word, "%s%c", quote && strchr("*?[\\", *text) ? "\\" : "", *text);
        }
        if (quote)
            return (struct strings){0};
        vector_push(arena, &words, builder_text(&word));
    }
    return words;
}
