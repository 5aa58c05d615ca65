/* Handles the client's messages, in every revision of the protocol. */
#include "cli/mcp/session.h"

#define STATELESS_REVISION "2026-07-28"
#define LAST_HANDSHAKE_REVISION "2025-11-25"
#define HANDSHAKE_REVISIONS LAST_HANDSHAKE_REVISION " 2025-06-18 2025-03-26 2024-11-05"

void session_open(struct session *session, char *buffer, json_t *tools, void (*send)(json_t *))
{
    *session = (struct session){.send = send,
                                .tools = tools,
                                .line.bytes = buffer,
                                .subscriptions = json_array(),
                                .roots = json_array()};
}

void session_close(struct session *session)
{
    for (size_t i = 0; i < json_array_size(session->subscriptions); i++) {
        json_t *id = json_array_get(session->subscriptions, i);
        session_send_result(session, id, true,
                            json_pack("{s{sO}}", "_meta", META_KEY("subscriptionId"), id));
    }
    json_t *const held[] = {session->tools, session->subscriptions, session->roots};
    for_each_in (value, held)
        json_decref(*value);
}

static json_t *revisions(void)
{
    auto_arena arena = {0};
    return json_from_texts(
        text_split(&arena, STATELESS_REVISION " " HANDSHAKE_REVISIONS, " ").items);
}

/* The tools' descriptions tell of the user's policy, and the next server may have another. */
static json_t *with_cache_hints(const struct request *request, json_t *result)
{
    if (request->stateless)
        json_object_update_new(result, json_pack("{si ss}", "ttlMs", 0, "cacheScope", "private"));
    return result;
}

static void initialize(struct session *session, const struct request *request)
{
    const char *wanted = json_text_at(request->params, "protocolVersion");
    bool known = *wanted && text_in_list(wanted, HANDSHAKE_REVISIONS, ' ');
    session->had_handshake = true;
    session->has_roots = client_has_roots(json_object_get(request->params, "capabilities"));
    session->roots_state = session->has_roots ? ROOTS_STALE : session->roots_state;
    request_answer(session, request,
                   json_pack("{ss s{s{}} so}", "protocolVersion",
                             known ? wanted : LAST_HANDSHAKE_REVISION, "capabilities", "tools",
                             "serverInfo", session_server_info()));
}

static void ping(struct session *session, const struct request *request)
{
    request_answer(session, request, json_object());
}

static void discover(struct session *session, const struct request *request)
{
    request_answer(session, request,
                   with_cache_hints(request, json_pack("{so s{s{}}}", "supportedVersions",
                                                       revisions(), "capabilities", "tools")));
}

/* The tools never change, so the acknowledgement promises no notification. */
static void subscribe(struct session *session, const struct request *request)
{
    if (!json_is_object(json_object_get(request->params, "notifications"))) {
        request_refuse(session, request, INVALID_PARAMS, "`notifications` must be an object");
    } else if (json_array_size(session->subscriptions) == MOST_SUBSCRIPTIONS) {
        request_refuse(session, request, INVALID_REQUEST, "64 subscriptions are open already");
    } else if (json_string_length(request->id) > LONGEST_SUBSCRIPTION_ID) {
        request_refuse(session, request, INVALID_REQUEST, "a subscription's ID is longer than 4Ki");
    } else {
        json_array_append(session->subscriptions, request->id);
        session->send(json_pack("{ss ss s{s{sO} s{}}}", "jsonrpc", "2.0", "method",
                                "notifications/subscriptions/acknowledged", "params", "_meta",
                                META_KEY("subscriptionId"), request->id, "notifications"));
    }
}

static void list_tools(struct session *session, const struct request *request)
{
    if (request->stateless && json_is_string(json_object_get(request->params, "cursor")))
        request_refuse(session, request, INVALID_PARAMS,
                       "the list has one page, so no cursor is valid");
    else
        request_answer(session, request,
                       with_cache_hints(request, json_pack("{sO}", "tools", session->tools)));
}

static const struct method {
    const char *name;
    void (*handle)(struct session *, const struct request *);
    bool with_handshake, stateless; /* the revisions that have it */
} methods[] = {
    {"initialize", initialize, true, false},    {"ping", ping, true, false},
    {"server/discover", discover, false, true}, {"subscriptions/listen", subscribe, false, true},
    {"tools/list", list_tools, true, true},     {"tools/call", session_admit, true, true},
};

/* Decides which kind of revision the request is of, or answers it with an error. A client may leave
 * out the handshake, unless it has also sent stateless requests. */
static bool check_revision(struct session *session, struct request *request,
                           const struct method *method)
{
    json_t *revision = json_object_get(request->meta, META_KEY("protocolVersion"));
    const json_t *capabilities = json_object_get(request->meta, META_KEY("clientCapabilities"));
    const char *named = json_text_at(request->meta, META_KEY("protocolVersion"));
    bool handshake = session->had_handshake || text_equal(request->method, "initialize");
    bool older = *named && text_in_list(named, HANDSHAKE_REVISIONS, ' ');
    if (older ? handshake
              : !revision && !capabilities && (handshake || !session->had_stateless) &&
                    (!method || method->with_handshake))
        return true;
    if (json_is_string(revision) && !text_equal(named, STATELESS_REVISION)) {
        session_send_error(session, request->id, UNSUPPORTED_REVISION,
                           older ? "that revision starts with `initialize`"
                                 : "that revision of the protocol is not supported",
                           json_pack("{so sO}", "supported", revisions(), "requested", revision));
        return false;
    }
    if (!json_is_string(revision) || !json_is_object(capabilities)) {
        request_refuse(session, request, INVALID_PARAMS,
                       "`_meta` must have " META_KEY("protocolVersion") " and " META_KEY(
                           "clientCapabilities"));
        return false;
    }
    request->stateless = session->had_stateless = true;
    return true;
}

static void handle_request(struct session *session, struct request *request)
{
    const struct method *found = NULL;
    for_each_in (method, methods)
        if (text_equal(method->name, request->method))
            found = method;
    if (!check_revision(session, request, found))
        return;
    if (found && (request->stateless ? found->stateless : found->with_handshake))
        found->handle(session, request);
    else
        request_refuse(session, request, NO_SUCH_METHOD, "no such method");
}

static void cancel(struct session *session, const json_t *id)
{
    for (struct call *call = session->calls; call; call = call->next)
        call->cancelled |= json_equal(call->id, id) != 0;
    for (size_t i = json_array_size(session->subscriptions); i-- > 0;)
        if (json_equal(json_array_get(session->subscriptions, i), id))
            json_array_remove(session->subscriptions, i);
}

void session_receive(struct session *session, const char *text, size_t length, size_t weight)
{
    json_error_t parse_error;
    auto_json message = json_loadb(
        text, length, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &parse_error);
    json_t *id = json_object_get(message, "id");
    json_t *params = json_object_get(message, "params");
    const char *method = json_string_value(json_object_get(message, "method"));
    bool named = json_is_string(id) || json_is_number(id);
    if (!message)
        session_send_error(session, NULL, PARSE_ERROR, parse_error.text, NULL);
    else if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
        session_take_roots(session, message);
    else if (!method || (id && !named) || !text_equal(json_text_at(message, "jsonrpc"), "2.0"))
        session_send_error(session, named ? id : NULL, INVALID_REQUEST,
                           "it is not one JSON-RPC 2.0 message", NULL);
    else if (id)
        handle_request(session, &(struct request){.id = id,
                                                  .params = params,
                                                  .meta = json_object_get(params, "_meta"),
                                                  .method = method,
                                                  .weight = weight});
    else if (text_equal(method, "notifications/cancelled"))
        cancel(session, json_object_get(params, "requestId"));
    else if (text_equal(method, "notifications/roots/list_changed") && session->has_roots)
        session->roots_state = ROOTS_STALE;
}
