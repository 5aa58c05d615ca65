/* Parses each HTTP request on a connection, checks its host and puts in its secrets. Responses pass
 * through unparsed. */
#include "backends/base/clock.h"
#include "backends/runtime/network/relay/internal.h"

#include <errno.h>
#include <sys/param.h>

/* The time that a request's head may take in all, from its first byte. */
#define HEAD_TIME (30 * SECOND)

enum { LONGEST_LINE = 4096, MOST_TRAILERS = 64 };

/* Returns the secrets for this connection's host, followed by NULL. */
static const struct loaded_secret **secrets_for(const struct connection *connection,
                                                struct arena *arena)
{
    const struct relay_config *config = connection->relay->config;
    const struct loaded_secret **found =
        arena_alloc(arena, (config->secrets.count + 1) * sizeof(void *));
    size_t count = 0;
    for_each (loaded, &config->secrets)
        if (rules_match(&loaded->secret->hosts, connection->host, connection->port))
            found[count++] = loaded;
    return found;
}

bool requests_have_secrets(const struct connection *connection)
{
    auto_arena arena = {0};
    return *secrets_for(connection, &arena) != NULL;
}

static bool refuse_request(struct connection *connection, const char *reason)
{
    auto_arena arena = {0};
    return connection_refuse(connection, true,
                             address_endpoint(&arena, connection->host, connection->port), reason,
                             NULL);
}

/* Waits for a whole line at the start of the buffer, which must end in CRLF. Returns its length
 * without the CRLF, or -1. */
static ssize_t await_line(struct connection *connection)
{
    const char *end;
    while (!(end = memchr(connection->buffer, '\n', connection->buffered)))
        if (connection->buffered > LONGEST_LINE || pump_fill(connection, -1) <= 0)
            return -1;
    ssize_t length = end - connection->buffer - 1;
    return length >= 0 && length <= LONGEST_LINE &&
                   memchr(connection->buffer, '\r', (size_t)length + 1) == end - 1
               ? length
               : -1;
}

/* Trailers are dropped, since a server might take one for a header. */
static bool pass_chunks(struct connection *connection)
{
    ssize_t length;
    for (uint64_t size = 1; size > 0;) {
        if ((length = await_line(connection)) < 0 ||
            !chunk_read_size(connection->buffer, (size_t)length, &size) ||
            !pump_upload(connection, (uint64_t)length + 2 + size) ||
            (size > 0 && (await_line(connection) != 0 || !pump_upload(connection, 2))))
            return false;
    }
    for (int trailers = 0; trailers < MOST_TRAILERS && (length = await_line(connection)) > 0;
         trailers++)
        pump_drop(connection, (size_t)length + 2);
    return length == 0 && pump_upload(connection, 2);
}

static bool pass_request(struct connection *connection, struct arena *arena,
                         const struct request *request)
{
    const char *const named[] = {request->host, request->target_host};
    bool has_secret;
    for_each_in (host, named)
        if (*host && !text_equal(*host, connection->host))
            return connection_refuse(
                connection, true, address_endpoint(arena, *host, connection->port),
                text_format(arena, "a request for it was sent to %s", connection->host), NULL);
    if (!connection_dial(connection, true))
        return false;
    const char *head = request_write(arena, request, secrets_for(connection, arena), &has_secret);
    if (has_secret && !connection->outer.session && !connection->loopback)
        return refuse_request(connection,
                              "a secret would leave the machine in clear text; use https");
    /* Responses are not parsed, so only the first one on a connection can be matched with its
     * request. */
    if (request->websocket && connection->has_request)
        return refuse_request(connection, "a WebSocket must be its connection's first request");
    connection->has_request = true;
    connection->awaits_upgrade = request->websocket;
    pump_drop(connection, request->length);
    return pump_send(connection, head, strlen(head)) &&
           (request->chunked ? pass_chunks(connection) : pump_upload(connection, request->body));
}

static enum parse await_head(struct connection *connection, struct arena *arena,
                             struct request *request)
{
    int64_t deadline = clock_now() + HEAD_TIME;
    enum parse outcome;
    while ((outcome = request_read(arena, connection->buffer, connection->buffered, request)) ==
           PARSE_MORE) {
        if (pump_fill(connection, clock_poll_timeout(deadline)) > 0)
            continue;
        request->fault = "the request's head took more than 30 s";
        return errno == ETIME && clock_now() >= deadline ? PARSE_BAD : PARSE_MORE;
    }
    return outcome;
}

bool requests_serve(struct connection *connection)
{
    for (;;) {
        auto_arena arena = {0};
        struct request request;
        ssize_t got = connection->buffered > 0 ? 1 : pump_fill(connection, -1);
        if (got <= 0)
            return got == 0;
        if (connection->upgraded)
            return pump_upload(connection, UINT64_MAX);
        enum parse outcome = await_head(connection, &arena, &request);
        if (outcome != PARSE_DONE)
            return outcome == PARSE_MORE || refuse_request(connection, request.fault);
        if (!pass_request(connection, &arena, &request))
            return false;
    }
}
