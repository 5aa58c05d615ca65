/* bx stop: ends live sandboxes, which save their changes. */
#include "backends/api/live.h"
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "cli/commands/actions.h"
#include "cli/report/changes.h"
#include "cli/report/message.h"
#include "cli/store/changes/marker.h"
#include "cli/store/live/registry.h"

#include <errno.h>
#include <unistd.h>

static const char usage[] =
    "usage: bx stop NAME... | --all  [--discard] [--json]\n\n"
    "Ends sandboxes. The changes of each are saved as a kept run, unless --discard is given.\n"
    "See bx-start(1).\n";

enum { STOP_SCHEMA = 1 };

#define DEATH_PAUSE (5 * MILLISECOND)
#define LONGEST_DEATH (10 * SECOND)

struct stopping {
    struct live_entry entry;
    int connection;
    bool failed;
    struct error error;
};

static void ask(struct stopping *stopping, struct arena *arena, const char *name, bool discard)
{
    struct live_entry *entry = &stopping->entry;
    stopping->connection = -1;
    stopping->failed = !live_find(entry, arena, name, &stopping->error);
    if (!stopping->failed && entry->state == LIVE_DEAD)
        live_forget(entry);
    else if (!stopping->failed)
        stopping->failed = (stopping->connection = live_request_any_version(
                                entry, discard ? LIVE_DISCARD : LIVE_STOP, &stopping->error)) < 0;
    fd_close(&entry->directory);
    fd_close(&entry->file);
}

static void note_notices(struct arena *arena, const json_t *notices)
{
    struct result result = {0};
    for (size_t i = 0; i < json_array_size(notices); i++) {
        const json_t *notice = json_array_get(notices, i);
        vector_push(arena, &result.notices,
                    {json_text_at(notice, "kind"), json_text_at(notice, "what"),
                     json_string_value(json_object_get(notice, "hint"))});
    }
    message_keep_notices(&result, false);
}

static uint64_t count_at(const json_t *kept, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(kept, name));
}

static void note_outcome(const struct stopping *stopping, const json_t *answer, bool discard)
{
    const struct live_entry *entry = &stopping->entry;
    struct arena *arena = entry->arena;
    const json_t *kept = json_object_get(answer, "kept");
    const char *id = json_text_at(kept, "id");
    const struct strings left_out = json_leading_texts(arena, json_object_get(answer, "left_out"));
    const struct tally tally = {count_at(kept, "added"), count_at(kept, "modified"),
                                count_at(kept, "deleted"), count_at(kept, "guarded")};
    message_left_out(&left_out, "--json");
    note_notices(arena, json_object_get(answer, "notices"));
    if (stopping->failed)
        message_error(&stopping->error);
    if (entry->state == LIVE_DEAD && !stopping->failed)
        message_note(text_format(arena, "%s was dead%s", entry->name,
                                 *id       ? "; this is what it had saved"
                                 : discard ? ""
                                           : ", and has left no changes"));
    if (*id)
        message_note(text_format(
            arena, "%1$s: kept %2$s as %3$s; next: bx diff %3$s, then bx apply or bx discard",
            entry->name, tally_text(arena, &tally), id));
}

/* The run is still there after an apply that did not finish. */
static void discard_saved(const struct kept *kept)
{
    struct error unused;
    auto_fd runs = kept_lock_store(kept->arena, &unused);
    struct strings names = kept_names(kept->arena, runs);
    for_each (name, &names)
        if (text_equal(kept_id_in(*name), kept->id) &&
            marker_read_named(kept->arena, runs, *name).kind == MARKER_NONE)
            kept_forget(kept->arena, runs, *name, &(struct strings){0}, &unused);
    if (runs >= 0)
        kept_remove_unused(kept->arena, runs);
}

static json_t *answer_for_dead(const struct live_entry *entry, bool discard)
{
    struct kept kept = {.arena = entry->arena, .id = json_text_at(entry->record, "id")};
    kept_sweep(entry->arena);
    if (*kept.id && (discard || !live_saved_run(entry, &(struct kept){0})))
        discard_saved(&kept);
    return json_pack("{so}", "kept",
                     live_saved_run(entry, &kept) ? json_of_kept(&kept) : json_null());
}

/* Returns whether the name still has the record of this sandbox, and then sets its state. */
static bool is_still_recorded(struct live_entry *entry)
{
    auto_live_entry now = LIVE_ENTRY_CLOSED;
    if (!live_find(&now, entry->arena, entry->name, &(struct error){0}) ||
        !text_equal(json_text_at(now.record, "id"), json_text_at(entry->record, "id")))
        return false;
    entry->state = now.state;
    return true;
}

/* A sandbox closes the connection without an answer if it was ending already, or if it dies. Only
 * one that dies leaves its record, and its last process may hold the lock on that a little longer.
 */
static json_t *answer_for_silent(struct stopping *stopping, bool discard)
{
    struct live_entry *entry = &stopping->entry;
    const int64_t began = clock_now();
    while (is_still_recorded(entry)) {
        if (entry->state == LIVE_DEAD) {
            live_forget(entry);
            return answer_for_dead(entry, discard);
        }
        if (clock_now() - began > LONGEST_DEATH) {
            stopping->failed = true;
            error_set(&stopping->error, "the sandbox %s does not answer", entry->name);
            return NULL;
        }
        usleep(DEATH_PAUSE);
    }
    struct kept kept;
    bool found = false;
    kept_open(&kept, entry->arena, json_text_at(entry->record, "id"), NULL, &found,
              &(struct error){0});
    fd_close(&kept.directory);
    return json_pack("{so}", "kept", found ? json_of_kept(&kept) : json_null());
}

static json_t *await_end(struct stopping *stopping, bool discard)
{
    struct live_entry *entry = &stopping->entry;
    if (stopping->failed || (entry->state != LIVE_DEAD && stopping->connection < 0) ||
        !entry->record)
        return NULL;
    if (entry->state == LIVE_DEAD)
        return answer_for_dead(entry, discard);
    json_t *answer = live_read_answer(entry, stopping->connection, -1, &stopping->error);
    stopping->failed =
        answer ? *json_text_at(answer, "error") : stopping->error.number != ECONNRESET;
    return answer || stopping->failed ? answer : answer_for_silent(stopping, discard);
}

static json_t *finish(struct stopping *stopping, bool discard, bool as_json)
{
    auto_json answer = await_end(stopping, discard);
    json_t *left_out = json_object_get(answer, "left_out");
    json_t *notices = json_object_get(answer, "notices");
    if (!as_json)
        note_outcome(stopping, answer, discard);
    fd_close(&stopping->connection);
    live_entry_close(&stopping->entry);
    return json_pack("{so sO? so so so}", "name", json_from_text(stopping->entry.name), "kept",
                     json_object_get(answer, "kept"), "left_out",
                     left_out ? json_incref(left_out) : json_array(), "notices",
                     notices ? json_incref(notices) : json_array(), "error",
                     json_from_text(stopping->failed ? stopping->error.message : NULL));
}

int command_stop(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct error error;
    const char *all = NULL;
    const char *discard = NULL;
    const char *json = NULL;
    const struct action_option options[] = {
        {"--all", false, &all}, {"--discard", false, &discard}, {"--json", false, &json}, {0}};
    struct action_syntax syntax = {options, 0, SIZE_MAX};
    if (actions_want_help(invocation))
        return message_output(usage);
    if (!actions_parse(invocation, &syntax, &error))
        return message_error(&error);
    if (!all == (syntax.words.count == 0)) {
        error_set(&error, "name the sandboxes to stop, or pass --all");
        return message_error(&error);
    }
    const struct strings names = all ? live_names(arena) : syntax.words;
    struct stopping *each = arena_alloc(arena, names.count * sizeof *each);
    json_t *rows = json_array();
    int status = 0;
    fd_raise_limit();
    /* All are asked before any is waited for, so that they end side by side. */
    for (size_t i = 0; i < names.count; i++)
        ask(&each[i], arena, names.items[i], discard);
    for (size_t i = 0; i < names.count; i++) {
        each[i].failed &= !(all && each[i].error.number == ENOENT);
        json_array_append_new(rows, finish(&each[i], discard, json));
        status = each[i].failed ? EXIT_BX_ERROR : status;
    }
    const char *text =
        json_line(arena, json_pack("{si so}", "schema", STOP_SCHEMA, "sandboxes", rows));
    return json && message_output(text) != 0 ? EXIT_BX_ERROR : status;
}
