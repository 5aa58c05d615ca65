/* Starts and stops the live sandbox, with `bx start` and `bx stop`. */
#include "cli/mcp/live.h"

#include "cli/report/message.h"
#include "cli/store/live/registry.h"

#include <errno.h>
#include <unistd.h>

static bool run_bx(struct mcp_live *live, const struct strings *argv, struct error *error)
{
    live->child = (struct child){.out = {.kind = OUTPUT_RESULT, .bytes.arena = &live->arena}};
    return child_start(&live->child, argv, error);
}

static void append(struct arena *arena, struct strings *argv, const struct strings *words)
{
    for_each (word, words)
        vector_push(arena, argv, *word);
}

static bool start(struct mcp_live *live, const json_t *roots, struct error *error)
{
    struct arena *arena = &live->arena;
    struct narrowed narrowed;
    arena_free(arena);
    live->narrowing = (struct strings){0};
    struct strings argv =
        text_split(arena, text_format(arena, "bx start --json --parent=%d", (int)getpid()), " ");
    if (!roots_narrow(roots, live->request, arena, &live->narrowing, &narrowed, error))
        return false;
    append(arena, &argv, &live->options->start_words);
    append(arena, &argv, &live->options->words);
    append(arena, &argv, &live->narrowing);
    if (!continue_kept_run(&narrowed, &live->request->policy, arena, &argv, error) ||
        !run_bx(live, &argv, error))
        return false;
    live->lost_workspace = live->request->plan.workspace && !narrowed.workspace;
    live->state = SANDBOX_STARTING;
    return true;
}

static bool stop(struct mcp_live *live, struct error *error)
{
    struct strings argv = text_split(&live->arena, "bx stop", " ");
    vector_push(&live->arena, &argv, live->name);
    if (!run_bx(live, &argv, error))
        return false;
    live->state = SANDBOX_STOPPING;
    return true;
}

/* The options are compared, and not the roots, since they name each entry that is covered. So a
 * file that appears beside a root also makes a difference. */
static bool is_confined_by(const struct mcp_live *live, const json_t *roots)
{
    auto_arena arena = {0};
    struct strings wanted = {0};
    bool same = roots_narrow(roots, live->request, &arena, &wanted, &(struct narrowed){0},
                             &(struct error){0}) &&
                wanted.count == live->narrowing.count;
    for (size_t i = 0; same && i < wanted.count; i++)
        same = text_equal(wanted.items[i], live->narrowing.items[i]);
    return same;
}

static bool stop_for_roots(struct mcp_live *live, struct error *error)
{
    live->replaced = "the client's roots, or the files beside them, have changed";
    return stop(live, error);
}

/* Notices that the sandbox has ended by itself. Its name may be another's by now, with another
 * policy, so the id is compared. */
static void check_ended(struct mcp_live *live)
{
    auto_arena arena = {0};
    auto_live_entry entry = LIVE_ENTRY_CLOSED;
    struct error error = {0};
    if (live->state != SANDBOX_READY)
        return;
    bool found = live_find(&entry, &arena, live->name, &error);
    if (found
            ? entry.state == LIVE_RUNNING && text_equal(json_text_at(entry.record, "id"), live->id)
            : error.number != ENOENT)
        return;
    live->replaced = "the last one has expired, or was stopped or killed";
    live->state = SANDBOX_NONE;
}

void mcp_live_check_roots(struct mcp_live *live, const json_t *roots)
{
    struct error error;
    check_ended(live);
    if (live->state == SANDBOX_READY && !is_confined_by(live, roots) &&
        !stop_for_roots(live, &error))
        message_error(&error);
}

enum call_verdict mcp_live_acquire(struct mcp_live *live, const json_t *roots, bool busy,
                                   struct error *error)
{
    check_ended(live);
    switch (live->state) {
    case SANDBOX_NONE:
        return busy || start(live, roots, error) ? CALL_WAIT : CALL_REFUSE;
    case SANDBOX_READY:
        if (is_confined_by(live, roots))
            return CALL_GO;
        return busy || stop_for_roots(live, error) ? CALL_WAIT : CALL_REFUSE;
    case SANDBOX_FAILED:
        live->state = SANDBOX_NONE;
        *error = live->failure;
        return CALL_REFUSE;
    default:
        return CALL_WAIT;
    }
}

static void finish_start(struct mcp_live *live)
{
    auto_json result = output_result(&live->child.out);
    if (live->child.exit_code != 0 || !result) {
        error_set(&live->failure, "the sandbox could not be started: %s",
                  result ? json_text_at(result, "error") : child_complaint(&live->child));
        error_advise(&live->failure, "%s", json_text_at(result, "hint"));
        live->state = SANDBOX_FAILED;
        return;
    }
    live->name = text_format(&live->arena, "%s", json_text_at(result, "sandbox"));
    live->id = text_format(&live->arena, "%s", json_text_at(result, "id"));
    live->state = SANDBOX_READY;
    message_note(text_format(&live->arena, "the calls run in the sandbox %s", live->name));
}

void mcp_live_poll(struct mcp_live *live, const struct pollfd *waits)
{
    if (!child_poll(&live->child, waits))
        return;
    if (live->state == SANDBOX_STOPPING)
        live->state = SANDBOX_NONE;
    else
        finish_start(live);
}

bool mcp_live_close(struct mcp_live *live)
{
    struct error error;
    check_ended(live);
    /* If it cannot be stopped, it ends by itself with this process. */
    if (live->state == SANDBOX_READY && !stop(live, &error))
        message_error(&error);
    return live->child.pid == 0;
}
