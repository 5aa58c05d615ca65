/* bx as a server of the Model Context Protocol, over stdio. Each call is a `bx run` of its own,
 * with the server's options, so it passes the same gate as any other. */
#pragma once

#include "cli/gate/gate.h"
#include "cli/report/json.h"

enum { LARGEST_MESSAGE = 16 << 20, MOST_QUEUED = 64, MOST_ROOTS = 256 };

/* The state of the conversation with the client. Its only I/O is through `send`. */
struct session {
    void (*send)(json_t *message); /* takes over the reference */
    json_t *tool;                  /* the description of `run` */
    json_t *queue;                 /* the calls that are waiting */
    json_t *running;               /* the ID of the running call, or NULL */
    bool cancelled;                /* the running call has been cancelled */

    bool has_roots; /* the client supports roots */
    enum { ROOTS_KNOWN, ROOTS_STALE, ROOTS_ASKED, ROOTS_FAILED } roots_state;
    json_int_t roots_request;
    json_t *roots; /* their URIs; none means no narrowing */
};

/* session.c */
void session_open(struct session *session, json_t *tool, void (*send)(json_t *));
void session_close(struct session *session);
void session_receive(struct session *session, const char *line, size_t length);
void session_refuse_oversized(struct session *session);
/* Marks the next call as running and returns its arguments; or NULL if none can start yet. */
json_t *session_next(struct session *session);
/* Answers the running call with a result, a message, or both. Takes over the reference. */
void session_finish(struct session *session, json_t *result, const char *message);

/* tool.c */
json_t *tool_describe(const struct resolved_policy *request, int level);
static inline bool tool_keeps(const struct policy *policy)
{
    return policy->mode == MODE_COW || policy->mode == MODE_COPY;
}
/* Adds the options and the command that a call's arguments stand for. */
bool tool_read_call(const json_t *arguments, const struct policy *policy, struct arena *arena,
                    struct strings *argv, struct error *error);

/* roots.c */
/* The path of a file URI, or NULL. */
const char *roots_path_of(struct arena *arena, const char *uri);
struct narrowed {
    const char *workspace;  /* NULL if the roots leave no workspace */
    struct strings covered; /* paths in the workspace that are outside the roots */
    bool has_roots;
    struct strings roots; /* real paths */
};
/* Adds the options that confine a run to the roots. */
bool roots_narrow(const json_t *uris, const struct resolved_policy *request, struct arena *arena,
                  struct strings *argv, struct narrowed *outcome, struct error *error);
/* bx itself loads a WebAssembly command from the host, so no mount limits which one a call names.
 */
bool roots_check_module(const json_t *arguments, const struct resolved_policy *request,
                        const struct narrowed *narrowed, struct arena *arena, struct error *error);

/* server.c: serves until the client's input ends. `options` are the arguments that the gate's
 * request was made from. */
bool server_run(const struct gate *gate, const struct strings *options, struct error *error);
