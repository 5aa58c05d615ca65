/* Sends a request to a live sandbox's monitor, and carries the answer back. */
#include "backends/base/fd.h"
#include "backends/base/socket.h"
#include "backends/base/version.h"
#include "cli/store/live/registry.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

bool live_saved_run(const struct live_entry *entry, struct kept *kept)
{
    const char *id = json_text_at(entry->record, "id");
    bool found = false;
    if (entry->state != LIVE_DEAD || !*id)
        return false;
    kept_open(kept, entry->arena, id, NULL, &found, &(struct error){0});
    fd_close(&kept->directory);
    return found;
}

static bool check_state(const struct live_entry *entry, struct error *error)
{
    const char *cause = json_text_at(entry->record, "error");
    if (entry->state == LIVE_STARTING)
        return fail(error, "the sandbox %s is still starting", entry->name);
    if (entry->state == LIVE_RUNNING)
        return true;
    error_set(error, "the sandbox %s is dead: %s", entry->name,
              *cause ? cause : "it was killed, or the machine was restarted");
    const char *saved =
        live_saved_run(entry, &(struct kept){0})
            ? text_format(
                  entry->arena,
                  "what it had saved is the kept run %1$s, which `bx start --from %1$s` continues",
                  json_text_at(entry->record, "id"))
            : "it has left no changes";
    return fail_advising(
        error, "%s; `bx stop %s` forgets the sandbox, and `bx start` can use its name again", saved,
        entry->name);
}

int live_request_any_version(const struct live_entry *entry, const char *request,
                             struct error *error)
{
    const char *name = text_format(entry->arena, "%s.sock", json_text_at(entry->record, "id"));
    if (!check_state(entry, error))
        return -1;
    auto_fd connection = socket_connect_at(entry->directory, name);
    if (connection < 0 || fcntl(connection, F_SETFL, 0) < 0 ||
        !fd_send(connection, request, strlen(request), NULL, 0)) {
        error_set_errno(error, "cannot reach the sandbox %s", entry->name);
        return -1;
    }
    if (socket_peer_is_own(connection))
        return fd_take(&connection);
    error_set(error, "the sandbox %s was started by another user, or in other namespaces",
              entry->name);
    return -1;
}

int live_request(const struct live_entry *entry, const char *request, struct error *error)
{
    if (entry->state != LIVE_RUNNING ||
        text_equal(json_text_at(entry->record, "build"), version_build_id().text))
        return live_request_any_version(entry, request, error);
    error_set(error, "the sandbox %s was started by another version or build of bx (%.32s)",
              entry->name, json_text_at(entry->record, "version"));
    error_advise(error,
                 "`bx stop %s` saves its changes, and `bx start --from ID` goes on with them",
                 entry->name);
    return -1;
}

/* An answer can be larger than a message, so it goes in pieces. A newline ends it. */
enum { PIECE = 32 << 10 };

bool live_send_answer(int connection, json_t *answer)
{
    auto_arena arena = {0};
    const char *text = json_line(&arena, answer);
    bool sent = fcntl(connection, F_SETFL, 0) == 0;
    for (size_t piece; sent && (piece = strnlen(text, PIECE)) > 0; text += piece)
        sent = fd_send(connection, text, piece, NULL, 0);
    return sent;
}

json_t *live_failure_answer(const struct error *error)
{
    return json_pack("{so so}", "error", json_from_text(error->message), "hint",
                     json_from_text(error->remedy));
}

json_t *live_read_answer(const struct live_entry *entry, int connection, int timeout_ms,
                         struct error *error)
{
    struct builder text = {.arena = entry->arena};
    char piece[PIECE];
    ssize_t got;
    do {
        if (poll(&(struct pollfd){connection, POLLIN, 0}, 1, timeout_ms) == 0) {
            error_set(error, "the sandbox %s does not answer", entry->name);
            return NULL;
        }
        if ((got = read(connection, piece, sizeof piece)) > 0)
            builder_append(&text, piece, (size_t)got);
    } while (got > 0 && piece[got - 1] != '\n');
    json_t *answer = json_loads(builder_text(&text), 0, NULL);
    if (answer && !*json_text_at(answer, "error"))
        return answer;
    if (answer) {
        error_set(error, "%s", json_text_at(answer, "error"));
        error_advise(error, "%s", json_text_at(answer, "hint"));
    } else {
        error_set(error, "the sandbox %s has ended", entry->name);
        error->number = ECONNRESET;
    }
    return answer;
}

json_t *live_await_answer(const struct live_entry *entry, int connection, int timeout_ms,
                          struct error *error)
{
    auto_json answer = live_read_answer(entry, connection, timeout_ms, error);
    return *json_text_at(answer, "error") ? NULL : json_incref(answer);
}
