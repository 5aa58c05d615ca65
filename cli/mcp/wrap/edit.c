/* Changes values in a document's text. No change removes a comment. */
#include "cli/mcp/wrap/document.h"

#include <stdlib.h>

static void splice(struct document *document, const char *start, const char *end,
                   const char *replacement)
{
    vector_push(document->arena, &document->edits, {start, end, replacement});
}

/* Writes a string that means the same in JSON and in TOML. */
static void append_quoted(struct builder *out, const char *text)
{
    builder_append(out, "\"", 1);
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            builder_format(out, "\\%c", *text);
        else if ((unsigned char)*text < ' ' || *text == 0x7f)
            builder_format(out, "\\u%04x", *text);
        else
            builder_append(out, text, 1);
    }
    builder_append(out, "\"", 1);
}

static const char *quoted_words(struct arena *arena, const char *const *words, size_t count)
{
    struct builder out = {.arena = arena};
    for (size_t i = 0; i < count; i++) {
        builder_format(&out, "%s", i ? ", " : "");
        append_quoted(&out, words[i]);
    }
    return builder_text(&out);
}

/* The start of the line, if only blanks lie between it and `at`. Otherwise NULL. */
static const char *start_of_line(const struct document *document, const char *at)
{
    while (at > document->text && (at[-1] == ' ' || at[-1] == '\t'))
        at--;
    return at > document->text && at[-1] == '\n' ? at : NULL;
}

/* The start of the next line, if only blanks lie between `at` and it. Otherwise NULL. */
static const char *next_line(const char *at)
{
    at += strspn(at, " \t\r");
    return *at == '\n' ? at + 1 : NULL;
}

void edit_string(struct document *document, const struct node *string, const char *text)
{
    if (!text_equal(string->text, text))
        splice(document, string->start, string->end, quoted_words(document->arena, &text, 1));
}

void edit_list(struct document *document, const struct node *list, const struct strings *words)
{
    struct arena *arena = document->arena;
    size_t added = words->count - node_count(list);
    /* The new words go before the longest run of last items that stay as they are. */
    const struct node *last_changed = NULL;
    size_t place = 0;
    size_t index = 0;
    for_each_child (item, list) {
        if (!text_equal(item->text, words->items[added + index++])) {
            last_changed = item;
            place = index;
        }
    }
    index = 0;
    for_each_child (item, list)
        if (index < place)
            edit_string(document, item, words->items[index++]);
    if (added == 0)
        return;
    const char *text = quoted_words(arena, words->items + place, added);
    const char *at = last_changed ? last_changed->end : list->start + 1;
    if (last_changed)
        text = text_format(arena, ", %s", text);
    else if (list->first)
        text = text_format(arena, "%s,%s", text, strchr(" \t\r\n", *at) ? "" : " ");
    splice(document, at, at, text);
}

void edit_add_list(struct document *document, const struct node *sibling, const char *key,
                   const struct strings *words)
{
    struct arena *arena = document->arena;
    const char *line = start_of_line(document, sibling->member);
    const char *at = sibling->end;
    const char *separator = " ";
    /* Between braces, it gets a line of its own only if its sibling has one. */
    if (!sibling->bracketed || (line && next_line(at + (*at == ',')))) {
        const char *line_end = at + strcspn(at, "\r\n");
        bool crlf =
            *line_end ? *line_end == '\r' : line && line - document->text > 1 && line[-2] == '\r';
        separator = text_format(arena, "%s%.*s", crlf ? "\r\n" : "\n",
                                line ? (int)(sibling->member - line) : 0, line ? line : "");
        at = sibling->bracketed ? at : line_end;
    }
    const char *start = document->syntax == SYNTAX_JSON
                            ? text_format(arena, "\"%s\":", key)
                            : text_format(arena, "%.*s%s =", (int)(sibling->name - sibling->member),
                                          sibling->member, key);
    splice(document, at, at,
           text_format(arena, "%s%s%s [%s]", sibling->bracketed ? "," : "", separator, start,
                       quoted_words(arena, words->items, words->count)));
}

static bool only_blanks(const char *start, const char *end)
{
    return start + strspn(start, " \t") >= end;
}

/* A table that had no trailing comma must not get one, since strict JSON has none. */
static void remove_last_comma(struct document *document, const struct node *removed)
{
    while (removed->written_before && removed->written_before->removed)
        removed = removed->written_before;
    const char *comma = removed->written_before ? removed->written_before->comma : NULL;
    if (comma)
        splice(document, comma,
               only_blanks(comma + 1, removed->member) ? removed->member : comma + 1, "");
}

void edit_remove(struct document *document, struct node *member)
{
    const char *end = member->comma ? member->comma + 1 : member->end;
    const char *line = start_of_line(document, member->member);
    member->removed = true;
    if (!only_blanks(member->name_end, member->sign) ||
        !only_blanks(member->sign + 1, member->start) ||
        (member->comma && !only_blanks(member->end, member->comma))) {
        splice(document, member->member, member->name_end, "");
        splice(document, member->sign, member->sign + 1, "");
        splice(document, member->start, member->end, "");
        if (member->comma)
            splice(document, member->comma, end, "");
    } else if (line && next_line(end)) {
        splice(document, line, next_line(end), "");
    } else {
        bool last = member->bracketed && !member->comma;
        splice(document, member->member, end + (last ? 0 : strspn(end, " \t")), "");
    }
    if (!member->comma)
        remove_last_comma(document, member);
}

static int by_place(const void *first, const void *second)
{
    const struct edit *a = first;
    const struct edit *b = second;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

struct document document_edited(struct document *document)
{
    struct builder out = {.arena = document->arena};
    const char *at = document->text;
    if (document->edits.count > 0)
        qsort(document->edits.items, document->edits.count, sizeof(struct edit), by_place);
    for_each (edit, &document->edits) {
        builder_append(&out, at, (size_t)(edit->start - at));
        builder_append(&out, edit->replacement, strlen(edit->replacement));
        at = edit->end;
    }
    builder_append(&out, at, strlen(at));
    return (struct document){.arena = document->arena,
                             .syntax = document->syntax,
                             .text = builder_text(&out),
                             .length = out.length};
}
