/* Copies a connection's bytes in both directions. */
#include "backends/base/fd.h"
#include "backends/base/thread.h"
#include "backends/runtime/network/relay/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

/* After SPLICE_AFTER bytes, a stream is worth the cost of a pipe, through which splice(2) moves the
 * rest without copying. */
enum { SPLICE_AFTER = 1 << 20, LARGE_PIPE = 1 << 20 };

struct flow {
    struct peer *from, *to;
    _Atomic uint64_t *count;
    uint64_t left;
    struct connection *download_of; /* the connection if this flow is its download, or NULL */
};

enum { IDLE_MS = 1000 };

/* Whether to end an idle download. TCP does not show whether a client has closed or has only
 * finished sending. So when the relay is nearly full, a connection whose upload has ended is
 * dropped after a second without data. */
static bool drop_if_idle(const struct flow *flow)
{
    struct connection *connection = flow->download_of;
    if (!connection || connection->threads > 1 ||
        connection->relay->connections < MOST_CONNECTIONS * 3 / 4)
        return false;
    stats_set_failure(connection->relay, connection->traffic,
                      "an idle, half-closed connection was ended to make room");
    return true;
}

static ssize_t read_source(const struct flow *flow, char *into, size_t size)
{
    ssize_t got;
    while ((got = peer_read(flow->from, into, size, flow->download_of ? IDLE_MS : -1)) < 0 &&
           errno == ETIME && !drop_if_idle(flow))
        continue;
    return got;
}

static ssize_t splice_waiting(const struct flow *flow, int from, int to, size_t size,
                              struct pollfd wait)
{
    ssize_t moved;
    while ((moved = splice(from, NULL, to, NULL, size, SPLICE_F_NONBLOCK)) < 0 && errno == EAGAIN)
        if (poll(&wait, 1, flow->download_of && wait.events == POLLIN ? IDLE_MS : -1) == 0 &&
            drop_if_idle(flow))
            break;
    return moved;
}

/* Returns true if the flow moved its whole length or, if it has no length, reached the end of its
 * source. */
static bool splice_all(struct flow *flow, const int ends[2])
{
    bool endless = flow->left > INT64_MAX;
    fcntl(ends[1], F_SETPIPE_SZ, LARGE_PIPE);
    while (flow->left > 0) {
        ssize_t got = splice_waiting(flow, flow->from->fd, ends[1], MIN(flow->left, LARGE_PIPE),
                                     (struct pollfd){flow->from->fd, POLLIN, 0});
        if (got <= 0)
            return got == 0 && endless;
        *flow->count += (uint64_t)got;
        flow->left -= (uint64_t)got;
        for (ssize_t put; got > 0; got -= put)
            if ((put = splice_waiting(flow, ends[0], flow->to->fd, (size_t)got,
                                      (struct pollfd){flow->to->fd, POLLOUT, 0})) <= 0)
                return false;
    }
    return true;
}

static bool copy_flow(struct flow *flow)
{
    struct connection *download_of = flow->download_of;
    char chunk[65536];
    bool endless = flow->left > INT64_MAX;
    int ends[2];
    for (uint64_t moved = 0; flow->left > 0;) {
        if (moved >= SPLICE_AFTER && !flow->from->session && pipe2(ends, O_CLOEXEC) == 0) {
            auto_fd reading = ends[0];
            auto_fd writing = ends[1];
            return splice_all(flow, (const int[]){reading, writing});
        }
        ssize_t got = read_source(flow, chunk, MIN(flow->left, sizeof chunk));
        if (got <= 0)
            return got == 0 && endless;
        if (download_of && atomic_exchange(&download_of->awaits_upgrade, false))
            download_of->upgraded = got >= 12 && memcmp(chunk, "HTTP/1.1 101", 12) == 0;
        if (download_of)
            download_of->answered = true;
        *flow->count += (uint64_t)got;
        if (!peer_write(flow->to, chunk, (size_t)got))
            return false;
        moved += (uint64_t)got;
        flow->left -= (uint64_t)got;
    }
    return true;
}

void pump_release(struct connection *connection)
{
    if (atomic_fetch_sub(&connection->threads, 1) > 1)
        return;
    connection->relay->connections--;
    peer_close(&connection->inner);
    peer_close(&connection->outer);
    arena_free(&connection->arena);
    free(connection);
}

static void *download(void *argument)
{
    struct connection *connection = argument;
    if (copy_flow(&(struct flow){&connection->outer, &connection->inner,
                                 &connection->traffic->received, UINT64_MAX, connection}))
        peer_shutdown(&connection->inner);
    else
        peer_abort(&connection->inner);
    pump_release(connection);
    return NULL;
}

bool pump_download(struct connection *connection)
{
    if (connection->downloading)
        return true;
    connection->threads++;
    connection->downloading = thread_start_detached(download, connection);
    connection->threads -= !connection->downloading;
    return connection->downloading;
}

ssize_t pump_fill(struct connection *connection, int wait_ms)
{
    ssize_t got = peer_read(&connection->inner, connection->buffer + connection->buffered,
                            LARGEST_HEAD - connection->buffered, wait_ms);
    connection->buffered += (size_t)MAX(got, 0);
    return got;
}

void pump_drop(struct connection *connection, size_t length)
{
    connection->buffered -= length;
    memmove(connection->buffer, connection->buffer + length, connection->buffered);
}

bool pump_send(struct connection *connection, const char *bytes, size_t length)
{
    connection->traffic->sent += length;
    return pump_download(connection) && peer_write(&connection->outer, bytes, length);
}

bool pump_upload(struct connection *connection, uint64_t length)
{
    size_t ready = MIN(length, connection->buffered);
    if (!pump_send(connection, connection->buffer, ready))
        return false;
    pump_drop(connection, ready);
    return copy_flow(&(struct flow){&connection->inner, &connection->outer,
                                    &connection->traffic->sent, length - ready});
}
