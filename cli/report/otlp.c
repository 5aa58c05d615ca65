/* Turns audit records into spans. In OTLP's JSON, IDs are hexadecimal and 64-bit numbers are
 * strings. */
#include "cli/report/otlp.h"

#include "cli/report/audit.h"
#include "cli/report/json.h"

#include <stdlib.h>

enum { KIND_INTERNAL = 1, STATUS_UNSET = 0, STATUS_FAILED = 2 };

/* A traceparent is "00-TRACE-SPAN-FLAGS". Each part has a fixed number of hexadecimal digits. */
enum {
    TRACE_DIGITS = 32,
    SPAN_DIGITS = 16,
    FLAGS_DIGITS = 2,
    TRACE_AT = 3,
    SPAN_AT = TRACE_AT + TRACE_DIGITS + 1,
    FLAGS_AT = SPAN_AT + SPAN_DIGITS + 1,
    TRACE_PARENT_LENGTH = FLAGS_AT + FLAGS_DIGITS,
};

#define HEX_DIGITS "0123456789abcdef"

/* An ID is followed by a dash, and is not all zeros. */
static bool is_id(const char *text, size_t digits)
{
    return strspn(text, HEX_DIGITS) == digits && text[digits] == '-' && strspn(text, "0") < digits;
}

const char *otlp_trace_parent(void)
{
    const char *text = getenv("TRACEPARENT");
    bool valid = text && strlen(text) == TRACE_PARENT_LENGTH && text_after(text, "00-") &&
                 is_id(text + TRACE_AT, TRACE_DIGITS) && is_id(text + SPAN_AT, SPAN_DIGITS) &&
                 strspn(text + FLAGS_AT, HEX_DIGITS) == FLAGS_DIGITS;
    return valid ? text : NULL;
}

static json_t *any_value(const json_t *value)
{
    if (json_is_integer(value))
        return json_pack("{so}", "intValue", json_sprintf("%lld", json_integer_value(value)));
    if (!json_is_array(value))
        return json_pack("{ss}", "stringValue",
                         json_is_string(value) ? json_string_value(value) : "");
    json_t *values = json_array();
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(values, any_value(json_array_get(value, i)));
    return json_pack("{s{so}}", "arrayValue", "values", values);
}

static void add_attribute(json_t *attributes, const char *key, const json_t *record,
                          const char *field)
{
    const json_t *value = json_object_get(record, field);
    if (value && !json_is_null(value))
        json_array_append_new(attributes,
                              json_pack("{ss so}", "key", key, "value", any_value(value)));
}

static json_t *nanoseconds(const json_t *record)
{
    return json_sprintf("%jd000", (intmax_t)audit_time_of(record));
}

static json_t *events_of(const json_t *end)
{
    const json_t *denials = json_object_get(end, "denials");
    json_t *events = json_array();
    for (size_t i = 0; i < json_array_size(denials); i++) {
        json_t *attributes = json_array();
        add_attribute(attributes, "bx.denial.kind", json_array_get(denials, i), "kind");
        add_attribute(attributes, "bx.denial.what", json_array_get(denials, i), "what");
        add_attribute(attributes, "bx.denial.count", json_array_get(denials, i), "count");
        json_array_append_new(events, json_pack("{ss so so}", "name", "bx.denial", "timeUnixNano",
                                                nanoseconds(end), "attributes", attributes));
    }
    return events;
}

static const char *text_or(const json_t *value, const char *otherwise)
{
    return json_is_string(value) ? json_string_value(value) : otherwise;
}

static bool has_trace_parent(const json_t *record)
{
    return strlen(json_text_at(record, "traceparent")) == TRACE_PARENT_LENGTH;
}

static json_t *trace_of(const json_t *start)
{
    const char *id = json_text_at(start, "id");
    return has_trace_parent(start)
               ? json_stringn(json_text_at(start, "traceparent") + TRACE_AT, TRACE_DIGITS)
               : json_sprintf("%s%s", id, id);
}

void otlp_join_sandbox(json_t *record, const json_t *sandbox)
{
    auto_json trace = sandbox && !has_trace_parent(record) ? trace_of(sandbox) : NULL;
    if (trace)
        json_object_set_new(
            record, "traceparent",
            json_sprintf("00-%s-%s-01", json_string_value(trace), json_text_at(sandbox, "id")));
}

/* "bx run make", "bx exec make", or with no command "bx start NAME". */
static json_t *span_name(const json_t *start)
{
    return json_sprintf("bx %s %s", text_or(json_object_get(start, "subcommand"), "run"),
                        text_or(json_array_get(json_object_get(start, "command"), 0),
                                json_text_at(start, "sandbox")));
}

json_t *otlp_request(const json_t *start, const json_t *end)
{
    const char *id = json_text_at(start, "id");
    const char *parent = json_text_at(start, "traceparent");
    bool has_parent = has_trace_parent(start);
    bool succeeded = end && json_integer_value(json_object_get(end, "exit_code")) == 0;
    json_t *attributes = json_array();
    add_attribute(attributes, "process.command_args", start, "command");
    add_attribute(attributes, "process.working_directory", start, "cwd");
    add_attribute(attributes, "process.exit.code", end, "exit_code");
    add_attribute(attributes, "session.id", start, "session");
    add_attribute(attributes, "bx.sandbox", start, "sandbox");
    add_attribute(attributes, "bx.level", start, "level");
    add_attribute(attributes, "bx.status", end, "status");
    add_attribute(attributes, "bx.backend", end, "backend");
    json_t *span = json_pack(
        "{so ss so* so si so so so so s{si ss*}}", "traceId", trace_of(start), "spanId", id,
        "parentSpanId", has_parent ? json_stringn(parent + SPAN_AT, SPAN_DIGITS) : NULL, "name",
        span_name(start), "kind", KIND_INTERNAL, "startTimeUnixNano", nanoseconds(start),
        "endTimeUnixNano", nanoseconds(end ? end : start), "attributes", attributes, "events",
        events_of(end), "status", "code", succeeded ? STATUS_UNSET : STATUS_FAILED, "message",
        succeeded ? NULL : text_or(json_object_get(end, "status"), "no end is on record"));
    return json_pack("{s[{s{s[{ss s{ss}}]} s[{s{ss} s[o]}]}]}", "resourceSpans", "resource",
                     "attributes", "key", "service.name", "value", "stringValue", "bx",
                     "scopeSpans", "scope", "name", "bx", "spans", span);
}
