/* Converts between texts and jansson's values. */
#include "backends/base/json.h"

#include "backends/base/base64.h"

#include <sys/param.h>

static json_t *string_of_bytes(const char *bytes, size_t length, bool *exact)
{
    auto_arena arena = {0};
    struct builder text = {.arena = &arena};
    size_t copied = 0;
    for (size_t at = 0; at < length;) {
        size_t character = text_utf8_length(bytes + at, length - at);
        if (character == 0) {
            builder_append(&text, bytes + copied, at - copied);
            builder_append(&text, "\ufffd", strlen("\ufffd"));
            copied = at + 1;
        }
        at += MAX(character, 1);
    }
    *exact = copied == 0;
    if (*exact)
        return json_stringn_nocheck(bytes, length);
    builder_append(&text, bytes + copied, length - copied);
    return json_stringn_nocheck(text.data, text.length);
}

json_t *json_from_text(const char *text)
{
    bool exact;
    return text ? string_of_bytes(text, strlen(text), &exact) : json_null();
}

json_t *json_from_texts(const char *const *texts)
{
    json_t *array = json_array();
    for (; texts && *texts; texts++)
        json_array_append_new(array, json_from_text(*texts));
    return array;
}

struct strings json_leading_texts(struct arena *arena, const json_t *array)
{
    struct strings texts = {0};
    for (size_t i = 0; json_is_string(json_array_get(array, i)); i++)
        vector_push(arena, &texts,
                    text_format(arena, "%s", json_string_value(json_array_get(array, i))));
    return texts;
}

json_t *json_from_level(int level)
{
    return level < 0 ? json_null() : json_sprintf("L%d", level);
}

const char *json_text_at(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

void json_set_bytes(json_t *object, const char *name, const char *bytes, size_t length)
{
    auto_arena arena = {0};
    bool exact;
    json_object_set_new(object, name, string_of_bytes(bytes, length, &exact));
    if (!exact)
        json_object_set_new(object, text_format(&arena, "%s_base64", name),
                            json_string(base64_encode(&arena, bytes, length)));
}

static int append_bytes(const char *bytes, size_t length, void *builder)
{
    builder_append(builder, bytes, length);
    return 0;
}

const char *json_line(struct arena *arena, json_t *value)
{
    struct builder line = {.arena = arena};
    json_dump_callback(value, append_bytes, &line, JSON_COMPACT | JSON_REAL_PRECISION(12));
    json_decref(value);
    builder_append(&line, "\n", 1);
    return line.data;
}
