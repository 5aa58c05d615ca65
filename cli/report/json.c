/* JSON helpers, and a run's result as JSON. */
#include "cli/report/json.h"

#include "cli/report/message.h"

enum { RESULT_SCHEMA = 1 };

static json_t *count(uint64_t value)
{
    return json_integer((json_int_t)value);
}

static json_t *milliseconds(int64_t microseconds)
{
    return json_real((double)microseconds / 1000);
}

static void add_stream(json_t *object, const char *name, const struct captured *stream)
{
    auto_arena arena = {0};
    const char *bytes = stream->bytes ? stream->bytes : "";
    bool truncated = stream->total > stream->length;
    json_set_bytes(object, name, bytes, stream->length);
    json_object_set_new(object, text_format(&arena, "%s_bytes", name), count(stream->total));
    json_object_set_new(object, text_format(&arena, "%s_truncated", name), json_boolean(truncated));
    if (truncated)
        json_object_set_new(object, text_format(&arena, "%s_head_bytes", name),
                            count(stream->cut_at));
}

static json_t *limits_of(const struct result *result)
{
    json_t *limits = json_object();
    for (int kind = 0; kind < LIMIT_COUNT; kind++) {
        const struct limit *limit = &result->limits[kind];
        /* The result has cores and seconds, while the policy has thousandths of them. */
        json_t *value = !limit->enforced_by ? json_null()
                        : kind == LIMIT_CPU || kind == LIMIT_TIMEOUT
                            ? json_real((double)limit->value / 1000)
                            : count(limit->value);
        json_object_set_new(limits, limit_name(kind),
                            json_pack("{so ss? sb}", "value", value, "enforced_by",
                                      limit->enforced_by, "hard", limit->hard));
    }
    return limits;
}

static json_t *denials_of(const struct result *result)
{
    json_t *denials = json_array();
    for_each (denial, &result->denials)
        json_array_append_new(denials,
                              json_pack("{ss so so so so}", "kind", denial->kind, "what",
                                        json_from_text(denial->what), "count", count(denial->count),
                                        "hint", json_from_text(denial->hint), "reason",
                                        json_from_text(denial->reason)));
    return denials;
}

json_t *json_notices(const struct result *result)
{
    json_t *notices = json_array();
    for_each (notice, &result->notices)
        json_array_append_new(notices, json_pack("{ss so so}", "kind", notice->kind, "what",
                                                 json_from_text(notice->what), "hint",
                                                 json_from_text(notice->hint)));
    return notices;
}

static json_t *traffic_of(const struct result *result)
{
    json_t *hosts = json_array();
    for_each (traffic, &result->traffic)
        json_array_append_new(
            hosts, json_pack("{so so so so so}", "host", json_from_text(traffic->host),
                             "connections", count(traffic->connections), "sent_bytes",
                             count(traffic->sent), "received_bytes", count(traffic->received),
                             "error", json_from_text(traffic->failure)));
    return hosts;
}

json_t *json_timings(const struct result *result)
{
    json_t *timings = json_object();
    for_each_in (lap, result->laps)
        if (lap->name)
            json_object_set_new(timings, lap->name, milliseconds(lap->us));
    return timings;
}

json_t *json_outcome(const struct result *result)
{
    bool explained = result_has_message(result);
    return json_pack(
        "{ss si so sb so so so so}", "status", status_name(result->status), "exit_code",
        result_exit_code(result), "backend", json_from_text(result->backend), "warm", result->warm,
        "elapsed_ms", milliseconds(result->elapsed_us), "denials", denials_of(result), "network",
        traffic_of(result), "error", json_from_text(explained ? result->error.message : NULL));
}

json_t *json_result(const char *id, const struct policy *policy, const struct result *result)
{
    bool explained = result_has_message(result);
    const struct error *error = &result->error;
    json_t *object =
        json_pack("{si ss ss si so}", "schema", RESULT_SCHEMA, "id", id, "status",
                  status_name(result->status), "exit_code", result_exit_code(result), "signal",
                  result->signal ? json_integer(result->signal) : json_null());
    add_stream(object, "stdout", &result->out);
    add_stream(object, "stderr", &result->err);
    const struct {
        const char *name;
        json_t *value;
    } fields[] = {
        {"trap", json_from_text(result->trap)},
        {"backend", json_from_text(result->backend)},
        {"accelerator", json_from_text(result->accelerator)},
        {"trust", json_from_text(!policy             ? NULL
                                 : policy->untrusted ? "untrusted"
                                                     : "trusted")},
        {"level", json_from_level(result->level)},
        {"landlock", json_boolean(result->landlock)},
        {"session", json_from_text(policy ? policy->session : NULL)},
        {"sandbox", json_null()},
        {"image", json_from_text(policy ? policy->image : NULL)},
        {"warm", json_boolean(result->warm)},
        {"workspace", json_from_text(result->workspace)},
        {"workspace_mode", json_from_text(result->workspace_mode)},
        {"discarded_changes", count(result->discarded_changes)},
        {"ended_processes", count(result->ended_processes)},
        {"elapsed_ms", milliseconds(result->elapsed_us)},
        {"cpu_ms", milliseconds(result->cpu_us)},
        {"peak_memory_bytes", count(result->peak_memory_bytes)},
        {"limits", limits_of(result)},
        {"denials", denials_of(result)},
        {"notices", json_notices(result)},
        {"network", traffic_of(result)},
        {"error", json_from_text(explained ? error->message : NULL)},
        {"hint", json_from_text(explained && *error->remedy ? error->remedy : NULL)},
    };
    for_each_in (field, fields)
        json_object_set_new(object, field->name, field->value);
    return object;
}
