/* The conversation with the client: JSON-RPC 2.0, one message on each line. It does no I/O except
 * through `send`, and runs nothing.
 *
 * Up to 2025-11-25, a client says what it supports in a handshake, and the server sends it a
 * request for its roots. From 2026-07-28 the protocol is stateless: each request says what the
 * client supports, and a call that lacks the roots is answered with a request to repeat it. */
#pragma once

#include "backends/base/json.h"
#include "cli/mcp/json_scan.h"

#include <stdint.h>

enum {
    LARGEST_MESSAGE = 16 << 20,
    MOST_VALUES = 100000, /* in one message */
    /* About the most memory that jansson takes for a value, beyond its text. */
    VALUE_WEIGHT = 320,
    HEAVIEST_CALLS = 64 << 20, /* all the unanswered calls together */
    MOST_QUEUED = 64,
    MOST_ROOTS = 256,
    MOST_SUBSCRIPTIONS = 64,
    LONGEST_SUBSCRIPTION_ID = 4 << 10,
};

struct request {
    json_t *id, *params, *meta;
    const char *method;
    size_t weight;
    bool stateless;
};

/* A `tools/call` that has not been answered. */
struct call {
    struct arena arena; /* it holds the call itself, and is freed with the answer */
    struct call *next;
    json_t *id, *arguments, *progress_token;
    json_t *roots; /* the URIs that came with a stateless call, or NULL */
    const char *tool, *trace_parent;
    size_t weight;
    bool stateless, cancelled;
    json_int_t progress;

    /* These are the server's. */
    struct job *job;
    bool running;
    int64_t progress_at;
};

/* The line that is being read. */
struct line {
    char *bytes;
    size_t length, values;
    bool oversized, has_text;
    struct json_scan scan;
    /* The current member of the outer object, and the one that gave the ID. With these, a message
     * that is too large to parse can still be answered. */
    char member[160], id_member[160];
    size_t member_length;
};

enum roots_state { ROOTS_KNOWN, ROOTS_STALE, ROOTS_ASKED, ROOTS_FAILED };

struct session {
    void (*send)(json_t *message); /* takes over the reference */
    json_t *tools;                 /* their descriptions */
    struct line line;
    struct call *calls;    /* the oldest first */
    json_t *subscriptions; /* the IDs of the open `subscriptions/listen` requests */
    bool had_handshake, had_stateless;

    /* The roots of a client that has made the handshake. */
    bool has_roots;
    enum roots_state roots_state;
    json_int_t roots_request;
    json_t *roots; /* their URIs; none means no narrowing */
};

/* line.c */
/* Takes the client's bytes in pieces of any size, and handles each message that they complete. */
void session_feed(struct session *session, const char *bytes, size_t length);

/* session.c */
/* Takes over `tools`. `buffer` has room for LARGEST_MESSAGE bytes, or for all the input. */
void session_open(struct session *session, char *buffer, json_t *tools, void (*send)(json_t *));
/* Ends the subscriptions. Every call must have been finished. */
void session_close(struct session *session);
void session_receive(struct session *session, const char *text, size_t length, size_t weight);

/* calls.c */
/* Adds a `tools/call` to `calls`, or answers it at once. */
void session_admit(struct session *session, const struct request *request);
bool client_has_roots(const json_t *capabilities);
/* Asks the client for its roots, if they are stale. */
void session_refresh_roots(struct session *session);
/* Takes the client's answer to that. */
void session_take_roots(struct session *session, const json_t *message);

/* reply.c */
enum {
    PARSE_ERROR = -32700,
    INVALID_REQUEST = -32600,
    NO_SUCH_METHOD = -32601,
    INVALID_PARAMS = -32602,
    UNSUPPORTED_REVISION = -32022,
    BUSY = -32000, /* only before 2026-07-28, which discourages this range */
};
#define META_KEY(name) "io.modelcontextprotocol/" name

/* What a tool answers. Each JSON value may be NULL. */
struct reply {
    json_t *result;  /* the structured content, which is also sent as text */
    json_t *content; /* further blocks of text, and images */
    bool failed;
};
void reply_add_text(struct reply *reply, const char *text);
void reply_add_image(struct reply *reply, const char *type, const char *bytes, size_t length);
/* Marks the reply as failed, and adds the error and its remedy. */
void reply_add_error(struct reply *reply, const struct error *error);
/* Returns the reply as the result of `tools/call`, and empties it. */
json_t *reply_take(struct reply *reply);

json_t *session_server_info(void);
/* These take over `result` and `data`. `id` and `data` may be NULL in an error. */
void session_send_result(const struct session *session, json_t *id, bool stateless, json_t *result);
void session_send_error(const struct session *session, json_t *id, int code, const char *message,
                        json_t *data);
void request_answer(const struct session *session, const struct request *request, json_t *result);
void request_refuse(const struct session *session, const struct request *request, int code,
                    const char *message);
/* Tells the client that the call goes on, if it has asked to be told. */
void session_report_progress(const struct session *session, struct call *call, const char *message);
/* Answers the call unless it was cancelled, and frees it. */
void session_finish(struct session *session, struct call *call, struct reply *reply);
