/* Handles JSON-RPC 2.0 messages, for the revisions of MCP that start with a handshake. */
#include "backends/base/version.h"
#include "cli/mcp/mcp.h"

#define NEWEST_REVISION "2025-11-25"
#define REVISIONS NEWEST_REVISION " 2025-06-18 2025-03-26 2024-11-05"

enum {
    PARSE_ERROR = -32700,
    INVALID_REQUEST = -32600,
    NO_SUCH_METHOD = -32601,
    INVALID_PARAMS = -32602,
    BUSY = -32000
};

void session_open(struct session *session, json_t *tool, void (*send)(json_t *))
{
    *session =
        (struct session){.send = send, .tool = tool, .queue = json_array(), .roots = json_array()};
}

void session_close(struct session *session)
{
    json_t *const held[] = {session->tool, session->queue, session->running, session->roots};
    for_each_in (value, held)
        json_decref(*value);
}

static void send_result(const struct session *session, json_t *id, json_t *result)
{
    session->send(json_pack("{ss sO so}", "jsonrpc", "2.0", "id", id, "result", result));
}

static void send_error(const struct session *session, json_t *id, int code, const char *message)
{
    session->send(json_pack("{ss sO? s{si so}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
                            "message", json_from_text(message)));
}

void session_refuse_oversized(struct session *session)
{
    send_error(session, NULL, INVALID_REQUEST, "the message is larger than 16Mi");
}

static void initialize(struct session *session, json_t *id, const json_t *params)
{
    const char *wanted = json_text_at(params, "protocolVersion");
    session->has_roots =
        json_is_object(json_object_get(json_object_get(params, "capabilities"), "roots"));
    session->roots_state = session->has_roots ? ROOTS_STALE : session->roots_state;
    send_result(
        session, id,
        json_pack("{ss s{s{}} s{ss ss}}", "protocolVersion",
                  *wanted && text_in_list(wanted, REVISIONS, ' ') ? wanted : NEWEST_REVISION,
                  "capabilities", "tools", "serverInfo", "name", "bx", "version", BX_VERSION));
}

static void handle_request(struct session *session, json_t *message, const char *method)
{
    json_t *id = json_object_get(message, "id");
    const json_t *params = json_object_get(message, "params");
    if (text_equal(method, "initialize"))
        initialize(session, id, params);
    else if (text_equal(method, "ping"))
        send_result(session, id, json_object());
    else if (text_equal(method, "tools/list"))
        send_result(session, id, json_pack("{s[O]}", "tools", session->tool));
    else if (!text_equal(method, "tools/call"))
        send_error(session, id, NO_SUCH_METHOD, "no such method");
    else if (!text_equal(json_text_at(params, "name"), "run"))
        send_error(session, id, INVALID_PARAMS, "the only tool is `run`");
    else if (json_array_size(session->queue) == MOST_QUEUED)
        send_error(session, id, BUSY, "64 calls are waiting already");
    else
        json_array_append(session->queue, message);
}

static void cancel(struct session *session, const json_t *id)
{
    session->cancelled |= json_equal(session->running, id) != 0;
    for (size_t i = json_array_size(session->queue); i-- > 0;)
        if (json_equal(json_object_get(json_array_get(session->queue, i), "id"), id))
            json_array_remove(session->queue, i);
}

static void handle_roots_reply(struct session *session, const json_t *message)
{
    const json_t *roots = json_object_get(json_object_get(message, "result"), "roots");
    if (session->roots_state != ROOTS_ASKED ||
        json_integer_value(json_object_get(message, "id")) != session->roots_request)
        return;
    session->roots_state =
        json_is_array(roots) && json_array_size(roots) <= MOST_ROOTS ? ROOTS_KNOWN : ROOTS_FAILED;
    json_array_clear(session->roots);
    for (size_t i = 0; session->roots_state == ROOTS_KNOWN && i < json_array_size(roots); i++)
        json_array_append_new(session->roots,
                              json_string(json_text_at(json_array_get(roots, i), "uri")));
}

void session_receive(struct session *session, const char *line, size_t length)
{
    json_error_t parse_error;
    auto_json message = json_loadb(
        line, length, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &parse_error);
    json_t *id = json_object_get(message, "id");
    const char *method = json_string_value(json_object_get(message, "method"));
    bool named = json_is_string(id) || json_is_number(id);
    if (!message)
        send_error(session, NULL, PARSE_ERROR, parse_error.text);
    else if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
        handle_roots_reply(session, message);
    else if (!method || (id && !named) || !text_equal(json_text_at(message, "jsonrpc"), "2.0"))
        send_error(session, named ? id : NULL, INVALID_REQUEST,
                   "it is not one JSON-RPC 2.0 message");
    else if (id)
        handle_request(session, message, method);
    else if (text_equal(method, "notifications/cancelled"))
        cancel(session, json_object_get(json_object_get(message, "params"), "requestId"));
    else if (text_equal(method, "notifications/roots/list_changed") && session->has_roots)
        session->roots_state = ROOTS_STALE;
}

json_t *session_next(struct session *session)
{
    while (!session->running && json_array_size(session->queue) > 0) {
        if (session->roots_state == ROOTS_STALE) {
            session->roots_state = ROOTS_ASKED;
            session->send(json_pack("{ss sI ss}", "jsonrpc", "2.0", "id", ++session->roots_request,
                                    "method", "roots/list"));
        }
        if (session->roots_state == ROOTS_ASKED)
            break;
        json_t *call = json_array_get(session->queue, 0);
        json_t *given = json_object_get(json_object_get(call, "params"), "arguments");
        json_t *arguments = given ? json_incref(given) : json_object();
        session->running = json_incref(json_object_get(call, "id"));
        session->cancelled = false;
        json_array_remove(session->queue, 0);
        if (session->roots_state == ROOTS_KNOWN)
            return arguments;
        json_decref(arguments);
        session->roots_state = ROOTS_STALE;
        session_finish(session, NULL,
                       "the client has not said what its roots are, so nothing was run");
    }
    return NULL;
}

void session_finish(struct session *session, json_t *result, const char *message)
{
    auto_arena arena = {0};
    bool failed = !result || json_integer_value(json_object_get(result, "exit_code")) != 0;
    const char *const texts[] = {result ? json_line(&arena, json_incref(result)) : NULL, message};
    json_t *content = json_array();
    for_each_in (text, texts)
        if (*text)
            json_array_append_new(
                content, json_pack("{ss so}", "type", "text", "text", json_from_text(*text)));
    json_t *reply = json_pack("{so sb so*}", "content", content, "isError", failed,
                              "structuredContent", result);
    if (session->cancelled)
        json_decref(reply);
    else
        send_result(session, session->running, reply);
    json_decref(session->running);
    session->running = NULL;
}
