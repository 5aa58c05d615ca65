/* The messages that the server sends about a request: results, errors and progress. */
#include "backends/base/base64.h"
#include "backends/base/version.h"
#include "cli/mcp/session.h"

static json_t *text_block(const char *text)
{
    return json_pack("{ss so}", "type", "text", "text", json_from_text(text));
}

static void add_block(struct reply *reply, json_t *block)
{
    if (!reply->content)
        reply->content = json_array();
    json_array_append_new(reply->content, block);
}

void reply_add_text(struct reply *reply, const char *text)
{
    add_block(reply, text_block(text));
}

void reply_add_image(struct reply *reply, const char *type, const char *bytes, size_t length)
{
    auto_arena arena = {0};
    add_block(reply, json_pack("{ss ss ss}", "type", "image", "mimeType", type, "data",
                               base64_encode(&arena, bytes, length)));
}

void reply_add_error(struct reply *reply, const struct error *error)
{
    auto_arena arena = {0};
    reply->failed = true;
    reply_add_text(reply, text_format(&arena, "%s%s%s", error->message, *error->remedy ? "; " : "",
                                      error->remedy));
}

json_t *reply_take(struct reply *reply)
{
    auto_arena arena = {0};
    json_t *content = reply->content ? reply->content : json_array();
    if (reply->result)
        json_array_insert_new(content, 0,
                              text_block(json_line(&arena, json_incref(reply->result))));
    json_t *result = json_pack("{so sb so*}", "content", content, "isError", reply->failed,
                               "structuredContent", reply->result);
    *reply = (struct reply){0};
    return result;
}

json_t *session_server_info(void)
{
    return json_pack("{ss ss}", "name", "bx", "version", BX_VERSION);
}

void session_send_result(const struct session *session, json_t *id, bool stateless, json_t *result)
{
    if (stateless) {
        json_object_update_missing_new(result,
                                       json_pack("{ss s{}}", "resultType", "complete", "_meta"));
        json_object_set_new(json_object_get(result, "_meta"), META_KEY("serverInfo"),
                            session_server_info());
    }
    session->send(json_pack("{ss sO so}", "jsonrpc", "2.0", "id", id, "result", result));
}

void session_send_error(const struct session *session, json_t *id, int code, const char *message,
                        json_t *data)
{
    /* An ID that could not be read is null in JSON-RPC, and absent in the stateless protocol. */
    json_t *shown = id || session->had_stateless ? id : json_null();
    session->send(json_pack("{ss sO* s{si so so*}}", "jsonrpc", "2.0", "id", shown, "error", "code",
                            code, "message", json_from_text(message), "data", data));
}

void request_answer(const struct session *session, const struct request *request, json_t *result)
{
    session_send_result(session, request->id, request->stateless, result);
}

void request_refuse(const struct session *session, const struct request *request, int code,
                    const char *message)
{
    session_send_error(session, request->id, code, message, NULL);
}

void session_report_progress(const struct session *session, struct call *call, const char *message)
{
    if (call->progress_token && !call->cancelled)
        session->send(json_pack("{ss ss s{sO sI ss}}", "jsonrpc", "2.0", "method",
                                "notifications/progress", "params", "progressToken",
                                call->progress_token, "progress", ++call->progress, "message",
                                message));
}

void session_finish(struct session *session, struct call *call, struct reply *reply)
{
    json_t *result = reply_take(reply);
    if (call->cancelled)
        json_decref(result);
    else
        session_send_result(session, call->id, call->stateless, result);
    struct call **link = &session->calls;
    while (*link != call)
        link = &(*link)->next;
    *link = call->next;
    json_t *const held[] = {call->id, call->arguments, call->progress_token, call->roots};
    for_each_in (value, held)
        json_decref(*value);
    struct arena arena = call->arena;
    arena_free(&arena);
}
