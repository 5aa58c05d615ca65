/* Cuts a child's output as it arrives, so that the server's memory does not grow with it. */
#include "cli/mcp/output.h"

#include <sys/param.h>

/* The field that gets the counts of a list of changes, or NULL for any other list. */
static const char *counts_field(const struct result_list *list)
{
    return text_equal(list->name, "changes")        ? "change_counts"
           : text_equal(list->name, "step_changes") ? "step_change_counts"
                                                    : NULL;
}

static void count_change(struct result_list *list, const struct builder *item)
{
    auto_json change = json_loadb(item->data, item->length, JSON_ALLOW_NUL, NULL);
    const char *kind = json_text_at(change, "change");
    if (text_equal(kind, "added"))
        list->added++;
    else if (text_equal(kind, "deleted"))
        list->deleted++;
    else
        list->modified++;
    list->guarded += json_is_string(json_object_get(change, "guarded"));
}

static void end_item(struct output *output)
{
    struct result_list *list = &output->list;
    struct builder *item = &output->item;
    bool is_change = counts_field(list) != NULL;
    if (item->length == 0)
        return;
    if (is_change)
        count_change(list, item);
    if (list->omitted > 0 || list->kept_bytes + item->length > LONGEST_LIST ||
        (is_change && list->kept == MOST_CHANGES)) {
        list->omitted++;
    } else {
        builder_append(&output->bytes, ",", list->kept++ > 0);
        builder_append(&output->bytes, item->data, item->length);
        list->kept_bytes += item->length;
    }
    item->length = 0;
}

/* bx writes no white space between values, so the member so far is `"NAME":[`. */
static void begin_list(struct output *output)
{
    struct arena *arena = output->bytes.arena;
    const char *name = output->bytes.data + output->member + 1;
    output->list = (struct result_list){.name = text_copy(arena, name, strcspn(name, "\""))};
    output->item.arena = arena;
}

static void add_to_result(struct output *output, char byte)
{
    bool outside = json_scan_byte(&output->scan, byte);
    size_t depth = output->scan.depth;
    if (!output->list.name) {
        builder_append(&output->bytes, &byte, 1);
        if (outside && depth == 1 && (byte == '{' || byte == ','))
            output->member = output->bytes.length;
        else if (outside && depth == 2 && byte == '[')
            begin_list(output);
    } else if (depth == 1) {
        end_item(output);
        builder_append(&output->bytes, &byte, 1);
        vector_push(output->bytes.arena, &output->lists, output->list);
        output->list.name = NULL;
    } else if (outside && depth == 2 && byte == ',') {
        end_item(output);
    } else {
        builder_append(&output->item, &byte, 1);
    }
}

static void add_to_head(struct output *output, const char *bytes, size_t length)
{
    const char *end = bytes + length;
    for (; output->skip_lines > 0; output->skip_lines--) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        if (!newline)
            return;
        bytes = newline + 1;
    }
    size_t room = output->limit - output->bytes.length;
    output->truncated |= (size_t)(end - bytes) > room;
    builder_append(&output->bytes, bytes, MIN(room, (size_t)(end - bytes)));
}

static void keep_tail(struct output *output)
{
    struct builder *kept = &output->bytes;
    if (kept->length <= output->limit)
        return;
    memmove(kept->data, kept->data + kept->length - output->limit, output->limit + 1);
    kept->length = output->limit;
    output->truncated = true;
}

void output_add(struct output *output, const char *bytes, size_t length)
{
    switch (output->kind) {
    case OUTPUT_RESULT:
        for (size_t i = 0; i < length; i++)
            add_to_result(output, bytes[i]);
        break;
    case OUTPUT_HEAD:
        add_to_head(output, bytes, length);
        break;
    case OUTPUT_TAIL:
        builder_append(&output->bytes, bytes, length);
        if (output->bytes.length > 2 * output->limit)
            keep_tail(output);
        break;
    }
}

void output_end(struct output *output)
{
    builder_append(&output->bytes, "", 0);
    if (output->kind == OUTPUT_TAIL)
        keep_tail(output);
}

json_t *output_result(const struct output *output)
{
    json_t *result = json_loadb(output->bytes.data, output->bytes.length, JSON_ALLOW_NUL, NULL);
    if (!json_is_object(result)) {
        json_decref(result);
        return NULL;
    }
    json_t *omitted = json_object();
    for_each (list, &output->lists) {
        if (list->omitted > 0)
            json_object_set_new(omitted, list->name, json_integer(list->omitted));
        if (counts_field(list))
            json_object_set_new(result, counts_field(list),
                                json_pack("{sI sI sI sI}", "added", list->added, "modified",
                                          list->modified, "deleted", list->deleted, "guarded",
                                          list->guarded));
    }
    json_object_set_new(result, "omitted", omitted);
    return result;
}
