/* bx stop: ends live sandboxes, which save their changes. */
#include "backends/api/live.h"
#include "backends/base/fd.h"
#include "cli/commands/actions.h"
#include "cli/report/message.h"
#include "cli/store/live/registry.h"

#include <errno.h>

static const char usage[] =
    "usage: bx stop NAME... | --all  [--discard] [--json]\n\n"
    "Ends sandboxes. The changes of each are saved as a kept run, unless --discard is given.\n"
    "See bx-start(1).\n";

enum { STOP_SCHEMA = 1 };

struct stopping {
    struct live_entry entry;
    int connection;
    bool failed;
    struct error error;
};

/* Another bx may have taken the name meanwhile, and then the dead one is forgotten already. */
static void forget_dead(const struct live_entry *dead)
{
    auto_live_entry claimed = LIVE_ENTRY_CLOSED;
    auto_json record = NULL;
    if (live_claim(&claimed, dead->arena, dead->name, &record, &(struct error){0}))
        live_remove(&claimed);
}

static void ask(struct stopping *stopping, struct arena *arena, const char *name, bool discard)
{
    struct live_entry *entry = &stopping->entry;
    stopping->connection = -1;
    stopping->failed = !live_find(entry, arena, name, &stopping->error);
    if (!stopping->failed && entry->state == LIVE_DEAD)
        forget_dead(entry);
    else if (!stopping->failed)
        stopping->failed = (stopping->connection = live_request_any_version(
                                entry, discard ? LIVE_DISCARD : LIVE_STOP, &stopping->error)) < 0;
    fd_close(&entry->directory);
    fd_close(&entry->file);
}

static void note_outcome(const struct stopping *stopping, const json_t *answer)
{
    const struct live_entry *entry = &stopping->entry;
    const json_t *kept = json_object_get(answer, "kept");
    if (stopping->failed)
        message_error(&stopping->error);
    else if (entry->state == LIVE_DEAD)
        message_note(text_format(entry->arena, "%s was dead; `bx changes` lists what it had saved",
                                 entry->name));
    else if (json_is_object(kept))
        message_note(text_format(entry->arena,
                                 "kept the changes of %s as %s; next: bx diff, then bx apply or bx "
                                 "discard",
                                 entry->name, json_text_at(kept, "id")));
}

/* A sandbox that was ending already closes the connection without an answer. */
static json_t *finish(struct stopping *stopping, bool as_json)
{
    auto_json answer =
        stopping->connection >= 0
            ? live_await_answer(&stopping->entry, stopping->connection, -1, &stopping->error)
            : NULL;
    const json_t *kept = json_object_get(answer, "kept");
    stopping->failed |=
        stopping->connection >= 0 && !answer && stopping->error.number != ECONNRESET;
    if (!as_json)
        note_outcome(stopping, answer);
    fd_close(&stopping->connection);
    live_entry_close(&stopping->entry);
    return json_pack("{so sO? so}", "name", json_from_text(stopping->entry.name), "kept", kept,
                     "error", json_from_text(stopping->failed ? stopping->error.message : NULL));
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
        json_array_append_new(rows, finish(&each[i], json));
        status = each[i].failed ? EXIT_BX_ERROR : status;
    }
    const char *text =
        json_line(arena, json_pack("{si so}", "schema", STOP_SCHEMA, "sandboxes", rows));
    return json && message_output(text) != 0 ? EXIT_BX_ERROR : status;
}
