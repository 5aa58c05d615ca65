#include "cli/store/checkpoint/client.h"

#include "backends/base/fd.h"
#include "cli/store/changes/chain.h"

enum { MOST_TRIES = 20, SAVE_PATIENCE_MS = 500 };

/* A later save may remove the checkpoint before it is locked here. */
bool live_open_changes(const struct live_entry *entry, const char *request, struct kept *kept,
                       struct strings *left_out, struct error *error)
{
    struct arena *arena = entry->arena;
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        *kept = (struct kept){.arena = arena, .directory = -1};
        auto_fd connection = live_request(entry, request, error);
        auto_json answer = connection < 0 ? NULL : live_await_answer(entry, connection, -1, error);
        auto_fd runs = answer ? kept_store(arena, "runs", error) : -1;
        if (runs < 0)
            return false;
        if (left_out)
            *left_out = json_leading_texts(arena, json_object_get(answer, "left_out"));

        *kept = kept_read(arena, runs, text_format(arena, "%s", json_text_at(answer, "run")));
        if (!kept->damaged && kept_lock(kept, runs))
            return true;
    }
    return fail(error, "cannot open what the sandbox %s has saved", entry->name);
}

static bool keeps_changes(const struct live_entry *entry)
{
    return json_is_true(json_object_get(entry->record, "keeps"));
}

void live_await_save(const struct live_entry *entry)
{
    struct error unused;
    auto_fd connection = keeps_changes(entry) ? live_request(entry, LIVE_SAVE, &unused) : -1;
    if (connection >= 0)
        json_decref(live_await_answer(entry, connection, SAVE_PATIENCE_MS, &unused));
}

void command_changes_begin(struct command_changes *changes, const struct live_entry *entry)
{
    if (keeps_changes(entry))
        live_open_changes(entry, LIVE_SAVE, &changes->before, NULL, &changes->failure);
}

/* One path, as two checkpoints have it. Where one has no entry, the sandbox had the host's file. */
struct entry_pair {
    const struct kept *before, *after;
    const struct change *then, *now;
};

static bool has_changed(const struct entry_pair *pair, const struct change *own)
{
    if (own->old.mode != own->new.mode || own->old.size != own->new.size)
        return true;
    if (!S_ISREG(own->new.mode))
        return S_ISLNK(own->new.mode) && !text_equal(own->old.link, own->new.link);
    if (!pair->then || !pair->now)
        return true;
    if (own->old.changed_ns == own->new.changed_ns)
        return false;
    auto_fd then = kept_open_bytes(pair->before, pair->then, &pair->then->new);
    auto_fd now = kept_open_bytes(pair->after, pair->now, &pair->now->new);
    return !same_bytes(then, now);
}

static bool find_own(struct command_changes *changes, struct kept *after, struct error *error)
{
    struct arena *arena = after->arena;
    auto_chain lower = {0};
    auto_chain upper = {0};
    if (!chain_open(&lower, &changes->before, error) || !chain_open(&upper, after, error))
        return false;
    struct changes then = chain_add_up(&lower, 0, lower.count, arena);
    struct changes now = chain_add_up(&upper, 0, upper.count, arena);
    struct changes paths = changes_overlay(&then, &now, arena);
    for_each (top, &paths) {
        struct entry_pair pair = {&changes->before, after, changes_find(&then, top->path),
                                  changes_find(&now, top->path)};
        if (pair.then && top->followed && top->restarted_ns != pair.then->restarted_ns)
            pair.then = NULL;
        struct change own = {top->path, pair.then ? pair.then->new : top->old,
                             pair.now ? pair.now->new : top->old, top->guard};
        if (((pair.then && pair.now) || change_kind(top)) && has_changed(&pair, &own))
            vector_push(arena, &changes->own, own);
    }
    return !(lower.damaged || upper.damaged) || kept_refuse_damaged(after, error);
}

void command_changes_end(struct command_changes *changes, const struct live_entry *entry)
{
    struct error *error = &changes->failure;
    struct kept after;
    if (!changes->before.name || changes->before.directory < 0)
        return;
    changes->known =
        live_open_changes(entry, LIVE_SAVE, &after, &changes->left_out, error) &&
        kept_load_changes(&after, error) &&
        (text_equal(after.name, changes->before.name) || find_own(changes, &after, error));
    changes->sum = after.changes;
    fd_close(&after.directory);
    fd_close(&changes->before.directory);
}
