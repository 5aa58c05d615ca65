/* Carries a connection's bytes. */
#include "backends/base/fd.h"
#include "backends/runtime/network/relay/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

/* A stream that has come this far is worth a pipe, through which its bytes need not be copied. */
enum { SPLICE_AFTER = 1 << 20, LARGE_PIPE = 1 << 20 };

struct flow {
    struct peer *from, *to;
    _Atomic uint64_t *count;
    uint64_t left;
    struct connection *watched; /* the connection, if the bytes are its server's */
};

enum { IDLE_MS = 1000 };

/* A client that has closed cannot be told from one that has only finished sending. So when room
 * runs short, such a connection does not outlast a second's silence. */
static bool gives_way(const struct flow *flow)
{
    struct connection *connection = flow->watched;
    if (!connection || connection->threads > 1 ||
        connection->relay->connections < MOST_CONNECTIONS * 3 / 4)
        return false;
    book_failure(connection->relay, connection->account,
                 "an idle, half-closed connection was ended to make room");
    return true;
}

static ssize_t read_source(const struct flow *flow, char *into, size_t size)
{
    ssize_t got;
    while ((got = peer_read(flow->from, into, size, flow->watched ? IDLE_MS : -1)) < 0 &&
           errno == ETIME && !gives_way(flow))
        continue;
    return got;
}

static ssize_t splice_waiting(const struct flow *flow, int from, int to, size_t size,
                              struct pollfd wait)
{
    ssize_t moved;
    while ((moved = splice(from, NULL, to, NULL, size, SPLICE_F_NONBLOCK)) < 0 && errno == EAGAIN)
        if (poll(&wait, 1, flow->watched && wait.events == POLLIN ? IDLE_MS : -1) == 0 &&
            gives_way(flow))
            break;
    return moved;
}

/* Returns whether the flow has ended well: at its length, or if it has none at the source's end. */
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

static bool carry(struct flow *flow)
{
    struct connection *watched = flow->watched;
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
        if (watched && atomic_exchange(&watched->awaits_switch, false))
            watched->switched = got >= 12 && memcmp(chunk, "HTTP/1.1 101", 12) == 0;
        if (watched)
            watched->answered = true;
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
    if (carry(&(struct flow){&connection->outer, &connection->inner, &connection->account->received,
                             UINT64_MAX, connection}))
        peer_finish(&connection->inner);
    else
        peer_break_off(&connection->inner);
    pump_release(connection);
    return NULL;
}

bool pump_download(struct connection *connection)
{
    if (connection->downloading)
        return true;
    connection->threads++;
    connection->downloading = thread_detach(download, connection);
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
    connection->account->sent += length;
    return pump_download(connection) && peer_write(&connection->outer, bytes, length);
}

bool pump_upload(struct connection *connection, uint64_t length)
{
    size_t ready = MIN(length, connection->buffered);
    if (!pump_send(connection, connection->buffer, ready))
        return false;
    pump_drop(connection, ready);
    return carry(&(struct flow){&connection->inner, &connection->outer, &connection->account->sent,
                                length - ready});
}
