/* bx ls: lists the live sandboxes. */
#include "backends/api/live.h"
#include "backends/base/fd.h"
#include "backends/base/units.h"
#include "cli/commands/actions.h"
#include "cli/report/message.h"
#include "cli/store/live/registry.h"

#include <sys/param.h>
#include <time.h>

static const char usage[] = "usage: bx ls [--json]\n\n"
                            "Lists the sandboxes that bx start has started. See bx-start(1).\n";

enum { LIST_SCHEMA = 1, ANSWER_MS = 10000 };

static json_int_t number_at(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static void copy_fields(json_t *to, const json_t *from, const char *names, struct arena *arena)
{
    struct strings list = text_split(arena, names, " ");
    for_each (name, &list) {
        json_t *value = json_object_get(from, *name);
        json_object_set(to, *name, value ? value : json_null());
    }
}

static json_t *describe(const struct live_entry *entry)
{
    static const char *const states[] = {
        [LIVE_STARTING] = "starting", [LIVE_RUNNING] = "running", [LIVE_DEAD] = "dead"};
    struct error error;
    const json_int_t started = number_at(entry->record, "started");
    auto_fd connection = live_request_any_version(entry, LIVE_STATUS, &error);
    auto_json status =
        connection >= 0 ? live_await_answer(entry, connection, ANSWER_MS, &error) : NULL;
    json_t *row = json_pack(
        "{so ss so sI}", "name", json_from_text(entry->name), "state", states[entry->state],
        "started", json_from_text(started ? units_moment(entry->arena, started, true) : NULL),
        "age_seconds", started ? MAX(time(NULL) - started, 0) : 0);
    copy_fields(row, entry->record, "id version pid backend workspace workspace_mode session",
                entry->arena);
    copy_fields(row, status, "commands running idle_seconds memory_bytes disk_bytes changes",
                entry->arena);
    struct kept kept;
    const bool saved = live_saved_run(entry, &kept);
    if (saved)
        json_object_set_new(row, "changes", json_integer((json_int_t)tally_total(&kept.tally)));
    json_object_set_new(row, "kept", json_from_text(saved ? kept.id : NULL));
    copy_fields(row, status, "save_error", entry->arena);
    json_object_set_new(
        row, "error",
        json_from_text(status || entry->state == LIVE_STARTING ? NULL : error.message));
    return row;
}

static const char *rough_time(struct arena *arena, json_int_t seconds)
{
    return seconds < 120        ? text_format(arena, "%ds", (int)seconds)
           : seconds < 2 * 3600 ? text_format(arena, "%dm", (int)(seconds / 60))
                                : text_format(arena, "%dh", (int)(seconds / 3600));
}

static const char *count_or_dash(struct arena *arena, const json_t *row, const char *name,
                                 const char *(*format)(struct arena *, uint64_t))
{
    return json_is_integer(json_object_get(row, name))
               ? format(arena, (uint64_t)number_at(row, name))
               : "-";
}

static const char *use_of(struct arena *arena, const json_t *row)
{
    if (!json_is_integer(json_object_get(row, "running")))
        return text_equal(json_text_at(row, "state"), "running") ? "no answer"
                                                                 : json_text_at(row, "state");
    return number_at(row, "running") > 0
               ? text_format(arena, "%d running", (int)number_at(row, "running"))
               : text_format(arena, "idle %s", rough_time(arena, number_at(row, "idle_seconds")));
}

static const char *table_of(struct arena *arena, const json_t *rows)
{
    static const char format[] = "%-*s  %-9s  %4s  %-10s  %8s  %6s  %6s  %7s  %s\n";
    struct builder table = {.arena = arena};
    int width = (int)strlen("NAME");
    for (size_t i = 0; i < json_array_size(rows); i++)
        width = MAX(width, (int)strlen(json_text_at(json_array_get(rows, i), "name")));
    if (json_array_size(rows) > 0)
        builder_format(&table, format, width, "NAME", "BACKEND", "AGE", "STATE", "COMMANDS",
                       "MEMORY", "DISK", "CHANGES", "WORKSPACE");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        builder_format(&table, format, width, json_text_at(row, "name"),
                       json_text_at(row, "backend"),
                       rough_time(arena, number_at(row, "age_seconds")), use_of(arena, row),
                       count_or_dash(arena, row, "commands", units_count),
                       count_or_dash(arena, row, "memory_bytes", units_rough_size),
                       count_or_dash(arena, row, "disk_bytes", units_rough_size),
                       count_or_dash(arena, row, "changes", units_count),
                       text_printable(arena, json_text_at(row, "workspace")));
    }
    return builder_text(&table);
}

static void note_saved_changes(struct arena *arena, const json_t *rows)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *name = json_text_at(row, "name");
        if (*json_text_at(row, "kept"))
            message_note(text_format(arena,
                                     "%1$s is dead; what it had saved is the kept run %2$s, and "
                                     "`bx start --from %2$s` goes on with that",
                                     name, json_text_at(row, "kept")));
        if (*json_text_at(row, "save_error"))
            message_note(text_format(arena, "%s cannot save its changes: %s", name,
                                     json_text_at(row, "save_error")));
    }
}

int command_ls(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct error error;
    const char *json = NULL;
    const struct action_option options[] = {{"--json", false, &json}, {0}};
    if (actions_want_help(invocation))
        return message_output(usage);
    if (!actions_parse(invocation, &(struct action_syntax){options}, &error))
        return message_error(&error);
    auto_json rows = json_array();
    struct strings names = live_names(arena);
    for_each (name, &names) {
        auto_live_entry entry = LIVE_ENTRY_CLOSED;
        if (live_find(&entry, arena, *name, &error))
            json_array_append_new(rows, describe(&entry));
    }
    if (!json)
        note_saved_changes(arena, rows);
    return message_output(
        json ? json_line(arena, json_pack("{si sO}", "schema", LIST_SCHEMA, "sandboxes", rows))
             : table_of(arena, rows));
}
