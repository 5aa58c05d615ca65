/* Serves one connection: finds the host that it is for and the protocol that it speaks, and checks
 * both. */
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/base/thread.h"
#include "backends/runtime/network/relay/internal.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define HELLO_TIME (30 * SECOND)

/* If the client is silent for GREETING_MS, the relay connects anyway, since in some protocols the
 * server speaks first. If the client pauses for FRAGMENT_MS in the middle of a line, the relay
 * passes on what it has, since the client may be waiting for an answer. */
enum { GREETING_MS = 30, FRAGMENT_MS = 200, PUBLISHED_MS = 10000, DRAIN_MS = 500 };

static const char *endpoint_of(struct connection *connection)
{
    return address_endpoint(&connection->arena, connection->host, connection->port);
}

/* Sends an HTTP error, unless the server has sent something: it could then land in the middle of
 * the server's response. */
static void send_http_error(struct connection *connection, const char *status, const char *what,
                            const char *reason, const char *hint)
{
    struct arena *arena = &connection->arena;
    const char *body = text_format(arena, "bx: %s: %s%s%s\n", what, reason,
                                   hint ? "; allow it with " : "", hint ? hint : "");
    const char *reply = text_format(arena,
                                    "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: "
                                    "%zu\r\nConnection: close\r\n\r\n%s",
                                    status, strlen(body), body);
    if (connection->answered || !peer_write(&connection->inner, reply, strlen(reply)))
        return;
    /* Closing a socket with unread data resets the connection, and the client would lose the
     * response. So the rest of the request is read first. */
    peer_shutdown(&connection->inner);
    for (int round = 0; round < 16 && peer_read(&connection->inner, connection->buffer,
                                                LARGEST_HEAD, DRAIN_MS) > 0;
         round++)
        continue;
}

bool connection_refuse(struct connection *connection, bool http, const char *what,
                       const char *reason, const char *hint)
{
    stats_add_denial(connection->relay, what, reason, hint);
    if (http)
        send_http_error(connection, "403 Forbidden", what, reason, hint);
    return false;
}

bool connection_dial(struct connection *connection, bool http)
{
    struct dial_request request = {.port = connection->port};
    struct dial_reply reply = {.reason = "the broker does not answer"};
    int ends[2];
    if (connection->outer.fd >= 0)
        return true;
    snprintf(request.host, sizeof request.host, "%s", connection->host);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
        auto_fd ours = ends[0];
        bool asked =
            fd_send(connection->relay->dial_channel, &request, sizeof request, &ends[1], 1);
        close(ends[1]);
        if (asked)
            fd_receive(ours, &reply, sizeof reply, &connection->outer.fd);
    }
    const char *endpoint = endpoint_of(connection);
    if (reply.refused)
        return connection_refuse(connection, http, endpoint, reply.reason, reply.hint);
    connection->traffic = stats_add_connection(connection->relay, endpoint);
    connection->loopback = reply.loopback;
    if (connection->outer.fd >= 0)
        return true;
    stats_set_failure(connection->relay, connection->traffic, reply.reason);
    if (http)
        send_http_error(connection, "502 Bad Gateway", endpoint, reply.reason, NULL);
    return false;
}

/* Checks the server name in the ClientHello. It only peeks, so that the hello is still there for
 * the real server or for OpenSSL. */
static bool check_hello(struct connection *connection)
{
    int64_t deadline = clock_now() + HELLO_TIME;
    const int fd = connection->inner.fd;
    const char *named = NULL;
    enum parse outcome = PARSE_MORE;
    bool ended = false;
    for (int wanted = 1; outcome == PARSE_MORE && !ended;) {
        auto_arena arena = {0};
        struct pollfd wait = {fd, POLLIN | POLLRDHUP, 0};
        setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &wanted, sizeof wanted);
        ssize_t got = poll(&wait, 1, clock_poll_timeout(deadline)) > 0
                          ? recv(fd, connection->buffer, LARGEST_HEAD, MSG_PEEK)
                          : -1;
        ended = got < wanted;
        wanted = (int)got + 1;
        outcome = ended ? PARSE_MORE
                        : hello_read(&arena, (const unsigned char *)connection->buffer, (size_t)got,
                                     &named);
        named =
            outcome == PARSE_DONE && named ? text_format(&connection->arena, "%s", named) : NULL;
    }
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){1}, sizeof(int));
    if (outcome != PARSE_DONE)
        return connection_refuse(connection, false, endpoint_of(connection),
                                 "the TLS hello is malformed, too large or too slow", NULL);
    if (named && !text_equal(named, connection->host))
        return connection_refuse(
            connection, false, address_endpoint(&connection->arena, named, connection->port),
            text_format(&connection->arena, "a TLS hello for it was sent to %s", connection->host),
            NULL);
    return true;
}

static bool serve_tls(struct connection *connection)
{
    const struct tls *tls = connection->relay->config->tls;
    struct error error;
    if (!check_hello(connection))
        return false;
    if (!requests_have_secrets(connection))
        return connection_dial(connection, false) && pump_upload(connection, UINT64_MAX);
    if (!peer_accept_tls(&connection->inner, tls, connection->host, &error))
        return connection_refuse(connection, false, endpoint_of(connection),
                                 text_format(&connection->arena,
                                             "it has a secret, and the client did not take the "
                                             "run's certificate from " TRUST_FILE ": %s",
                                             error.message),
                                 NULL);
    if (!connection_dial(connection, true))
        return false;
    if (peer_connect_tls(&connection->outer, tls, connection->host, &error))
        return requests_serve(connection);
    return connection_refuse(
        connection, true, endpoint_of(connection),
        text_format(
            &connection->arena,
            "its server cannot be verified: %s; for a private authority, set network.ca_file",
            error.message),
        NULL);
}

/* Reads until the first line shows the protocol. `*sent` is the number of bytes that had to be
 * passed on before then. */
static enum protocol identify(struct connection *connection, bool web, size_t *sent)
{
    int64_t deadline = clock_now() + HELLO_TIME;
    enum protocol protocol;
    while ((protocol = protocol_of(connection->buffer, connection->buffered)) ==
           PROTOCOL_UNKNOWN_YET) {
        ssize_t got = pump_fill(connection, web ? clock_poll_timeout(deadline)
                                            : connection->buffered > *sent ? FRAGMENT_MS
                                                                           : -1);
        if (got > 0)
            continue;
        if (web || got == 0 || errno != ETIME)
            return PROTOCOL_OTHER;
        if (!connection_dial(connection, false) ||
            !pump_send(connection, connection->buffer + *sent, connection->buffered - *sent))
            return PROTOCOL_UNKNOWN_YET;
        *sent = connection->buffered;
    }
    return protocol;
}

static bool serve_outbound(struct connection *connection)
{
    const int fd = connection->inner.fd;
    bool web = connection->port == HTTP_PORT || connection->port == HTTPS_PORT;
    char first[TLS_PREFIX];
    size_t sent = 0;
    if (poll(&(struct pollfd){fd, POLLIN, 0}, 1,
             web || requests_have_secrets(connection) ? -1 : GREETING_MS) == 0 &&
        (!connection_dial(connection, false) || !pump_download(connection) ||
         poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1) < 0))
        return false;
    ssize_t peeked = recv(fd, first, sizeof first, MSG_PEEK);
    if (peeked <= 0)
        return true;
    if (protocol_of(first, (size_t)peeked) == PROTOCOL_TLS)
        return serve_tls(connection);
    enum protocol protocol = identify(connection, web, &sent);
    /* The relay cannot see which host an HTTP/2 request names, so cleartext HTTP/2 is refused on
     * ports 80 and 443, where one address often serves many hosts. */
    bool http2 = connection->buffered > 11 && memcmp(connection->buffer, "PRI * HTTP/2", 12) == 0;
    if (protocol == PROTOCOL_HTTP && sent == 0 && (web || !http2))
        return requests_serve(connection);
    if (protocol == PROTOCOL_HTTP && !http2)
        return connection_refuse(connection, false, endpoint_of(connection),
                                 "the request's first line came too slowly to be checked", NULL);
    if (web && (connection->buffered < 4 || memcmp(connection->buffer, "SSH-", 4) != 0))
        return connection_refuse(connection, false, endpoint_of(connection),
                                 "on ports 80 and 443 only TLS, HTTP/1 and SSH pass", NULL);
    pump_drop(connection, sent);
    return protocol != PROTOCOL_UNKNOWN_YET && connection_dial(connection, false) &&
           pump_upload(connection, UINT64_MAX);
}

/* Serves DNS over TCP, where each message follows its length in two bytes. */
static bool serve_resolver(struct connection *connection)
{
    const unsigned char *bytes = (const unsigned char *)connection->buffer;
    unsigned char answer[2 + LARGEST_ANSWER];
    while (pump_fill(connection, (int)(HELLO_TIME / MILLISECOND)) > 0) {
        for (size_t size;
             connection->buffered >= 2 &&
             connection->buffered >= 2 + (size = (size_t)(bytes[0] << 8 | bytes[1]));) {
            size_t length = name_table_answer(connection->relay, bytes + 2, size, answer + 2);
            answer[0] = (unsigned char)(length >> 8);
            answer[1] = (unsigned char)length;
            if (length == 0 || !peer_write(&connection->inner, answer, 2 + length))
                return false;
            pump_drop(connection, 2 + size);
        }
    }
    return false;
}

static bool serve_published(struct connection *connection)
{
    const char *const loopbacks[] = {"127.0.0.1", "::1"};
    connection->outer.fd = fd_take(&connection->inner.fd);
    for_each_in (loopback, loopbacks) {
        union address address;
        if (connection->inner.fd < 0 && address_parse(*loopback, connection->port, &address))
            connection->inner.fd = address_connect(&address, PUBLISHED_MS);
    }
    connection->traffic = stats_add_connection(
        connection->relay, text_format(&connection->arena, "published:%u", connection->port));
    return connection->inner.fd >= 0 && pump_upload(connection, UINT64_MAX);
}

static bool serve(struct connection *connection)
{
    union address endpoint = {0};
    if (connection->port)
        return serve_published(connection);
    if (getsockname(connection->inner.fd, &endpoint.any, &(socklen_t){sizeof endpoint}) < 0)
        return false;
    connection->port = address_port(&endpoint);
    connection->host = name_table_host(connection->relay, &connection->arena, &endpoint);
    if (connection->host && text_equal(connection->host, RESOLVER_ADDRESS))
        return serve_resolver(connection);
    if (connection->host && rules_match(&connection->relay->config->policy->allowed,
                                        connection->host, connection->port))
        return serve_outbound(connection);
    name_table_deny(connection->relay, &endpoint);
    return false;
}

static void *upload(void *argument)
{
    struct connection *connection = argument;
    connection->buffer = arena_alloc(&connection->arena, LARGEST_HEAD);
    /* Only the sending side is shut down, since a server that has stopped reading may still answer,
     * for example to an upload that is too large. */
    if (serve(connection) && connection->outer.fd >= 0)
        peer_shutdown(&connection->outer);
    else
        peer_abort(&connection->outer);
    connection->relay->uploads--;
    pump_release(connection);
    return NULL;
}

void connection_start(struct relay *relay, int socket, uint16_t published)
{
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) {
        close(socket);
        return;
    }
    *connection = (struct connection){.relay = relay,
                                      .port = published,
                                      .threads = 1,
                                      .inner = {.fd = socket, .lock = PTHREAD_MUTEX_INITIALIZER},
                                      .outer = {.fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER}};
    relay->connections++;
    relay->uploads++;
    if (thread_start_detached(upload, connection))
        return;
    relay->uploads--;
    pump_release(connection);
}
