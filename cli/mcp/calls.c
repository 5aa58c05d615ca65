/* Admits calls to the queue, and learns the roots that confine them. */
#include "cli/mcp/session.h"

bool client_has_roots(const json_t *capabilities)
{
    return json_is_object(json_object_get(capabilities, "roots"));
}

/* The URIs in a client's answer to `roots/list`, or NULL if it is not such an answer. */
static json_t *uris_of(const json_t *result)
{
    const json_t *roots = json_object_get(result, "roots");
    if (!json_is_array(roots) || json_array_size(roots) > MOST_ROOTS)
        return NULL;
    json_t *uris = json_array();
    for (size_t i = 0; i < json_array_size(roots); i++)
        json_array_append_new(uris, json_string(json_text_at(json_array_get(roots, i), "uri")));
    return uris;
}

void session_refresh_roots(struct session *session)
{
    if (session->roots_state != ROOTS_STALE)
        return;
    session->roots_state = ROOTS_ASKED;
    session->send(json_pack("{ss sI ss}", "jsonrpc", "2.0", "id", ++session->roots_request,
                            "method", "roots/list"));
}

void session_take_roots(struct session *session, const json_t *message)
{
    if (session->roots_state != ROOTS_ASKED ||
        json_integer_value(json_object_get(message, "id")) != session->roots_request)
        return;
    json_decref(session->roots);
    session->roots = uris_of(json_object_get(message, "result"));
    session->roots_state = session->roots ? ROOTS_KNOWN : ROOTS_FAILED;
}

static bool check_tool(const struct session *session, const struct request *request)
{
    auto_arena arena = {0};
    struct builder message = {.arena = &arena};
    for (size_t i = 0; i < json_array_size(session->tools); i++) {
        const json_t *tool = json_array_get(session->tools, i);
        if (json_equal(json_object_get(tool, "name"), json_object_get(request->params, "name")))
            return true;
        builder_format(&message, "%s `%s`", i == 0 ? "no such tool; there is only" : ",",
                       json_text_at(tool, "name"));
    }
    request_refuse(session, request, INVALID_PARAMS, builder_text(&message));
    return false;
}

static bool check_room(const struct session *session, const struct request *request)
{
    size_t waiting = 0;
    size_t weight = request->weight;
    for (const struct call *call = session->calls; call; call = call->next) {
        waiting += !call->running && !call->cancelled;
        weight += call->weight;
    }
    if (waiting < MOST_QUEUED && weight <= HEAVIEST_CALLS)
        return true;
    const char *message = waiting < MOST_QUEUED
                              ? "the unanswered calls would take more than 64Mi of memory"
                              : "64 calls are waiting already";
    struct reply reply = {.failed = true};
    if (request->stateless) {
        reply_add_text(&reply, message);
        request_answer(session, request, reply_take(&reply));
    } else {
        request_refuse(session, request, BUSY, message);
    }
    return false;
}

/* Returns the roots that a stateless call brings. If it should have some and has not, this answers
 * the call and returns NULL. */
static json_t *roots_of_call(const struct session *session, const struct request *request)
{
    if (!client_has_roots(json_object_get(request->meta, META_KEY("clientCapabilities"))))
        return json_array();
    const json_t *given =
        json_object_get(json_object_get(request->params, "inputResponses"), "roots");
    json_t *uris = uris_of(given);
    if (!given)
        request_answer(session, request,
                       json_pack("{ss s{s{ss}}}", "resultType", "input_required", "inputRequests",
                                 "roots", "method", "roots/list"));
    else if (!uris)
        request_refuse(
            session, request, INVALID_PARAMS,
            "the answer to roots/list is not a list of at most 256 roots, so nothing was run");
    return uris;
}

void session_admit(struct session *session, const struct request *request)
{
    json_t *roots = NULL;
    if (!check_tool(session, request) || !check_room(session, request) ||
        (request->stateless && !(roots = roots_of_call(session, request))))
        return;
    json_t *arguments = json_object_get(request->params, "arguments");
    json_t *token = json_object_get(request->meta, "progressToken");
    const char *trace_parent = json_text_at(request->meta, "traceparent");
    struct arena arena = {0};
    struct call *call = arena_alloc(&arena, sizeof *call);
    *call = (struct call){
        .arena = arena,
        .id = json_incref(request->id),
        .arguments = arguments && !json_is_null(arguments) ? json_incref(arguments) : json_object(),
        .progress_token =
            json_is_string(token) || json_is_integer(token) ? json_incref(token) : NULL,
        .roots = roots,
        .weight = request->weight,
        .stateless = request->stateless};
    call->tool = text_format(&call->arena, "%s", json_text_at(request->params, "name"));
    call->trace_parent = *trace_parent ? text_format(&call->arena, "%.200s", trace_parent) : NULL;
    struct call **last = &session->calls;
    while (*last)
        last = &(*last)->next;
    *last = call;
}
