/* The table of streams, and the wait for all of them. */
#include "backends/microvm/tunnel/tunnel.h"

#include "backends/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

static bool is_socket(uint64_t id)
{
    return id >= FIRST_SOCKET_STREAM;
}

static bool belongs_to(const struct tunnel_stream *stream, uint32_t command)
{
    return stream->id / STREAMS_EACH == command;
}

/* Returns how many of those that are left are sockets. */
static size_t drop_finished(struct tunnel *tunnel)
{
    size_t kept = 0;
    size_t sockets = 0;
    for_each (stream, &tunnel->streams) {
        if (stream->from >= 0 || stream->to >= 0) {
            sockets += is_socket(stream->id);
            tunnel->streams.items[kept++] = *stream;
        }
    }
    tunnel->streams.count = kept;
    return sockets;
}

bool tunnel_has_room_for_socket(struct tunnel *tunnel)
{
    return drop_finished(tunnel) < MOST_SOCKET_STREAMS;
}

bool tunnel_has_room_for_command(struct tunnel *tunnel)
{
    size_t sockets = drop_finished(tunnel);
    return tunnel->streams.count - sockets + STREAMS_EACH <= MOST_COMMAND_STREAMS;
}

static void unblock(int fd)
{
    if (fd >= 0)
        fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

void tunnel_add(struct tunnel *tunnel, uint64_t id, enum tunnel_mode mode, int from, int to)
{
    bool room =
        is_socket(id) ? tunnel_has_room_for_socket(tunnel) : tunnel->streams.count < MOST_STREAMS;
    if (!room || (from < 0 && to < 0)) {
        fd_close(&from);
        fd_close(&to);
        wire_send(&tunnel->wire, FRAME_END, id, NULL, 0);
        wire_send(&tunnel->wire, FRAME_BROKEN, id, NULL, 0);
        return;
    }
    unblock(from);
    unblock(to);
    tunnel->streams.items[tunnel->streams.count++] =
        (struct tunnel_stream){.id = id, .mode = mode, .from = from, .to = to};
}

void tunnel_add_duplex(struct tunnel *tunnel, uint64_t id, enum tunnel_mode mode, int fd)
{
    int twin = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 3);
    if (twin < 0)
        fd_close(&fd);
    tunnel_add(tunnel, id, mode, fd, twin);
}

bool tunnel_next(struct tunnel *tunnel, struct frame *frame)
{
    while (wire_next(&tunnel->wire, frame)) {
        if (frame->type > FRAME_BROKEN)
            return true;
        /* A frame may cross the end of its stream on the way. */
        for_each (stream, &tunnel->streams) {
            if (stream->id == frame->stream) {
                stream_take_frame(&tunnel->wire, stream, frame);
                break;
            }
        }
    }
    return false;
}

/* `waits` has two entries for each stream. */
static void move_streams(struct tunnel *tunnel, const struct pollfd *waits)
{
    struct wire *wire = &tunnel->wire;
    const size_t first = tunnel->first;
    for (size_t step = 0; step < tunnel->streams.count; step++) {
        const size_t index = (first + step) % tunnel->streams.count;
        struct tunnel_stream *stream = &tunnel->streams.items[index];
        const struct pollfd *pair = waits + 2 * index;
        if (pair[0].revents && wire_backlog(wire) < FULL_WIRE) {
            stream_send(wire, stream);
            tunnel->first = index + 1;
        }
        /* A hang-up with nothing to write would wake the loop for ever. */
        if (pair[1].revents & (POLLERR | POLLHUP))
            stream_stop_writing(wire, stream, true);
        else if (pair[1].revents)
            stream_write(wire, stream);
    }
}

void tunnel_wait(struct tunnel *tunnel, struct pollfd *own, size_t own_count, int64_t until)
{
    struct wire *wire = &tunnel->wire;
    struct pollfd waits[MOST_OWN_WAITS + 1 + 2 * MOST_STREAMS];
    struct pollfd *next = mempcpy(waits, own, own_count * sizeof *own);
    wire_flush(wire);
    drop_finished(tunnel);
    *next++ = (struct pollfd){wire->fd, (short)(POLLIN | (wire_backlog(wire) ? POLLOUT : 0)), 0};
    for_each (stream, &tunnel->streams) {
        bool reading = stream_may_send(stream) && wire_backlog(wire) < FULL_WIRE;
        *next++ = (struct pollfd){reading ? stream->from : -1, POLLIN, 0};
        *next++ = (struct pollfd){stream->to, stream->pending_length ? POLLOUT : 0, 0};
    }
    if (fd_poll(waits, (size_t)(next - waits), until) < 0 && errno != EINTR)
        wire_fail(wire, "cannot be waited for");
    memcpy(own, waits, own_count * sizeof *own);
    if (waits[own_count].revents & ~POLLOUT)
        wire_fill(wire);
    move_streams(tunnel, waits + own_count + 1);
}

void tunnel_count_input(struct tunnel *tunnel)
{
    for_each (stream, &tunnel->streams)
        if (stream->mode == TUNNEL_AWAITS_READ && stream->to >= 0)
            stream_write(&tunnel->wire, stream);
}

/* A process in the background may write on for ever, so only what is queued now is owed. */
void tunnel_end_command(struct tunnel *tunnel, uint32_t command)
{
    for_each (stream, &tunnel->streams) {
        uint32_t queued;
        if (!belongs_to(stream, command))
            continue;
        if (stream->mode == TUNNEL_AWAITS_READ && stream->to >= 0)
            stream_stop_writing(&tunnel->wire, stream, true);
        else if (stream->from >= 0 && ioctl(stream->from, FIONREAD, &queued) == 0)
            wire_send(&tunnel->wire, FRAME_OWED, stream->id, &queued, sizeof queued);
    }
}

bool tunnel_is_sending(const struct tunnel *tunnel)
{
    for_each (stream, &tunnel->streams)
        if (is_socket(stream->id) ? stream_may_send(stream) : stream->from >= 0)
            return true;
    return false;
}

enum output_state tunnel_output_state(const struct tunnel *tunnel, uint32_t command)
{
    enum output_state state = OUTPUT_WRITTEN;
    for_each (stream, &tunnel->streams)
        if (belongs_to(stream, command) && stream->to >= 0 && (stream->owed > 0 || stream->ending))
            state = MAX(state, stream->pending_length ? OUTPUT_AWAITS_READER : OUTPUT_ON_THE_WAY);
    return state;
}

void tunnel_close_input(struct tunnel *tunnel, uint32_t command)
{
    for_each (stream, &tunnel->streams)
        if (belongs_to(stream, command))
            fd_close(&stream->from);
}
