/* The user's live sandboxes, in $XDG_STATE_HOME/bx/live/v1:
 *
 *     NAME.json    its record; empty while it starts. Its monitor holds a lock on this file.
 *     ID.sock      the monitor's socket
 *
 * A record without a lock is a dead sandbox's. The socket is named by the id, so that whoever has
 * read one sandbox's record cannot reach a later sandbox of the same name with it. */
#pragma once

#include "backends/base/json.h"
#include "cli/store/changes/kept.h"

enum live_state { LIVE_STARTING, LIVE_RUNNING, LIVE_DEAD };

struct live_entry {
    struct arena *arena;
    const char *name;
    int directory, file;
    enum live_state state;
    json_t *record; /* an object, which is empty if there is none */
};

#define LIVE_ENTRY_CLOSED                                                                          \
    {                                                                                              \
        .directory = -1, .file = -1                                                                \
    }

void live_entry_close(struct live_entry *entry);
#define auto_live_entry __attribute__((cleanup(live_entry_close))) struct live_entry

bool live_name_is_valid(const char *name);
/* Takes a name for a new sandbox, for as long as the caller or a child of it has `file` open. A
 * NULL name makes one up. A dead sandbox that had the name is forgotten. */
bool live_claim(struct live_entry *entry, struct arena *arena, const char *name,
                struct error *error);
/* Writes `entry->record`, which must have an "id". */
bool live_publish(const struct live_entry *entry, struct error *error);
/* Returns the socket for the id in the record, or -1. */
int live_listen(const struct live_entry *entry, struct error *error);
/* Removes the record and the socket. The entry must be claimed. */
void live_remove(const struct live_entry *entry);

/* Reads a sandbox's record, in whatever state it is. `error->number` is ENOENT if there is none. */
bool live_find(struct live_entry *entry, struct arena *arena, const char *name,
               struct error *error);
/* Removes the record and the socket of a dead sandbox, unless another has taken its name. */
void live_forget(const struct live_entry *dead);
/* The names of all, sorted. */
struct strings live_names(struct arena *arena);

/* request.c: a client's side. The requests are those of api/live.h. */
/* Reads the record of the kept run that a dead sandbox has left. Returns whether there is one. */
bool live_saved_run(const struct live_entry *entry, struct kept *kept);
/* Connects and sends the request. Returns a socket that blocks, or -1. */
int live_request_any_version(const struct live_entry *entry, const char *request,
                             struct error *error);
/* The same, but only to a sandbox that this very build of bx has started. */
int live_request(const struct live_entry *entry, const char *request, struct error *error);
/* Answers are JSON objects. Takes over the reference, and returns whether all was sent. */
bool live_send_answer(int connection, json_t *answer);
json_t *live_failure_answer(const struct error *error);
/* Returns NULL, with an error, if there is no answer or if it is a failure. `timeout_ms` is as for
 * poll(2). */
json_t *live_await_answer(const struct live_entry *entry, int connection, int timeout_ms,
                          struct error *error);
/* The same, but it also returns an answer that is a failure. */
json_t *live_read_answer(const struct live_entry *entry, int connection, int timeout_ms,
                         struct error *error);
