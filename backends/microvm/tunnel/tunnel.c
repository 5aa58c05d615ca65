/* Moves each stream's bytes between its descriptors and the wire. */
#include "backends/microvm/tunnel/tunnel.h"

#include "backends/base/clock.h"
#include "backends/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

/* Streams are not read while the wire has this much to send. */
enum { FULL_WIRE = 256 << 10 };

static bool would_block(void)
{
    return errno == EAGAIN || errno == EINTR;
}

static void unblock(int fd)
{
    if (fd >= 0)
        fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

void tunnel_add(struct tunnel *tunnel, uint32_t id, enum tunnel_mode mode, int from, int to)
{
    if (tunnel->count == MOST_STREAMS || (from < 0 && to < 0)) {
        fd_close(&from);
        fd_close(&to);
        wire_send(&tunnel->wire, FRAME_END, id, NULL, 0);
        wire_send(&tunnel->wire, FRAME_BROKEN, id, NULL, 0);
        return;
    }
    unblock(from);
    unblock(to);
    tunnel->streams[tunnel->count++] =
        (struct tunnel_stream){.id = id, .mode = mode, .from = from, .to = to};
}

void tunnel_add_socket(struct tunnel *tunnel, uint32_t id, int socket)
{
    int twin = socket < 0 ? -1 : fcntl(socket, F_DUPFD_CLOEXEC, 3);
    if (twin < 0)
        fd_close(&socket);
    tunnel_add(tunnel, id, TUNNEL_PLAIN, socket, twin);
}

static ssize_t peek(int source, char *into, size_t size)
{
    off_t offset = lseek(source, 0, SEEK_CUR);
    int ends[2];
    if (offset >= 0)
        return pread(source, into, size, offset);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    auto_fd reading = ends[0];
    auto_fd writing = ends[1];
    ssize_t copied = tee(source, writing, size, SPLICE_F_NONBLOCK);
    return copied <= 0 ? copied : read(reading, into, size);
}

static bool may_send(const struct tunnel_stream *stream)
{
    return stream->from >= 0 &&
           stream->in_flight < (stream->mode == TUNNEL_PEEKS ? 1 : STREAM_WINDOW);
}

static void send_some(struct tunnel *tunnel, struct tunnel_stream *stream)
{
    char chunk[LARGEST_FRAME];
    size_t room = MIN(sizeof chunk, STREAM_WINDOW - stream->in_flight);
    ssize_t got = stream->mode == TUNNEL_PEEKS ? peek(stream->from, chunk, room)
                                               : read(stream->from, chunk, room);
    if (got > 0) {
        stream->in_flight += (size_t)got;
        wire_send(&tunnel->wire, FRAME_DATA, stream->id, chunk, (size_t)got);
    } else if (got == 0 || !would_block()) {
        fd_close(&stream->from);
        wire_send(&tunnel->wire, FRAME_END, stream->id, NULL, 0);
    }
}

/* Each report is a trip through the emulator, so a plain stream saves them up. */
static void report_taken(struct tunnel *tunnel, struct tunnel_stream *stream, bool final)
{
    int left = 0;
    if (stream->mode != TUNNEL_AWAITS_READ
            ? stream->unread < STREAM_WINDOW / 4
            : stream->unread == 0 || ioctl(stream->to, FIONREAD, &left) < 0 || (left > 0 && !final))
        return;
    uint32_t taken = (uint32_t)(stream->unread - MIN((size_t)left, stream->unread));
    stream->unread = 0;
    wire_send(&tunnel->wire, FRAME_TAKEN, stream->id, &taken, sizeof taken);
}

static void close_destination(struct tunnel_stream *stream)
{
    fd_close(&stream->to);
    free(stream->pending);
    stream->pending = NULL;
    stream->pending_length = 0;
}

static void stop_writing(struct tunnel *tunnel, struct tunnel_stream *stream, bool broken)
{
    report_taken(tunnel, stream, true);
    if (broken)
        wire_send(&tunnel->wire, FRAME_BROKEN, stream->id, NULL, 0);
    shutdown(stream->to, SHUT_WR);
    close_destination(stream);
}

static void write_some(struct tunnel *tunnel, struct tunnel_stream *stream)
{
    ssize_t written =
        stream->pending_length ? write(stream->to, stream->pending, stream->pending_length) : 0;
    if (written > 0) {
        stream->pending_length -= (size_t)written;
        stream->unread += (size_t)written;
        memmove(stream->pending, stream->pending + written, stream->pending_length);
    }
    bool broken = written < 0 && !would_block();
    if (broken || (stream->ending && stream->pending_length == 0))
        stop_writing(tunnel, stream, broken);
    else
        report_taken(tunnel, stream, false);
}

static void take_data(struct tunnel *tunnel, struct tunnel_stream *stream,
                      const struct frame *frame)
{
    if (stream->to < 0)
        return;
    if (frame->length > STREAM_WINDOW - stream->pending_length) {
        wire_fail(&tunnel->wire, "sent more than its window");
    } else if (!stream->pending && !(stream->pending = malloc(STREAM_WINDOW))) {
        stop_writing(tunnel, stream, true);
    } else {
        memcpy(stream->pending + stream->pending_length, frame->bytes, frame->length);
        stream->pending_length += frame->length;
        /* The report of a terminal's modes comes just after the output, and must be passed on
         * first. */
        if (stream->id != TERMINAL_STREAM)
            write_some(tunnel, stream);
    }
}

static void take_receipt(struct tunnel *tunnel, struct tunnel_stream *stream,
                         const struct frame *frame)
{
    char discarded[LARGEST_FRAME];
    uint32_t taken;
    if (!wire_take(&tunnel->wire, frame, &taken, sizeof taken))
        return;
    if (taken > stream->in_flight) {
        wire_fail(&tunnel->wire, "took more than it was sent");
        return;
    }
    stream->in_flight -= taken;
    if (stream->mode == TUNNEL_PEEKS && stream->from >= 0 &&
        read(stream->from, discarded, MIN(taken, sizeof discarded)) < 0)
        fd_close(&stream->from);
}

static void take_frame(struct tunnel *tunnel, struct tunnel_stream *stream,
                       const struct frame *frame)
{
    if (frame->type == FRAME_DATA) {
        take_data(tunnel, stream, frame);
    } else if (frame->type == FRAME_TAKEN) {
        take_receipt(tunnel, stream, frame);
    } else if (frame->type == FRAME_BROKEN) {
        shutdown(stream->from, SHUT_RD);
        fd_close(&stream->from);
    } else if (stream->to >= 0) {
        stream->ending = true;
        write_some(tunnel, stream);
    }
}

bool tunnel_next(struct tunnel *tunnel, struct frame *frame)
{
    while (wire_next(&tunnel->wire, frame)) {
        if (frame->type > FRAME_BROKEN)
            return true;
        /* A frame may cross the end of its stream on the way. */
        for (size_t i = 0; i < tunnel->count; i++) {
            if (tunnel->streams[i].id == frame->stream) {
                take_frame(tunnel, &tunnel->streams[i], frame);
                break;
            }
        }
    }
    return false;
}

static void drop_finished(struct tunnel *tunnel)
{
    size_t kept = 0;
    for (size_t i = 0; i < tunnel->count; i++)
        if (tunnel->streams[i].from >= 0 || tunnel->streams[i].to >= 0)
            tunnel->streams[kept++] = tunnel->streams[i];
    tunnel->count = kept;
}

static void move_streams(struct tunnel *tunnel, const struct pollfd *waits)
{
    for (struct tunnel_stream *stream = tunnel->streams; stream < tunnel->streams + tunnel->count;
         stream++, waits += 2) {
        if (waits[0].revents && wire_backlog(&tunnel->wire) < FULL_WIRE)
            send_some(tunnel, stream);
        /* A hang-up with nothing to write would wake the loop for ever. */
        if (waits[1].revents & (POLLERR | POLLHUP))
            stop_writing(tunnel, stream, true);
        else if (stream->to >= 0 && (waits[1].revents || stream->mode == TUNNEL_AWAITS_READ))
            write_some(tunnel, stream);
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
    for (const struct tunnel_stream *stream = tunnel->streams;
         stream < tunnel->streams + tunnel->count; stream++) {
        bool reading = may_send(stream) && wire_backlog(wire) < FULL_WIRE;
        *next++ = (struct pollfd){reading ? stream->from : -1, POLLIN, 0};
        *next++ = (struct pollfd){stream->to, stream->pending_length ? POLLOUT : 0, 0};
    }
    if (poll(waits, (nfds_t)(next - waits), clock_poll_timeout(until)) < 0 && errno != EINTR)
        wire_fail(wire, "cannot be waited for");
    memcpy(own, waits, own_count * sizeof *own);
    if (waits[own_count].revents & ~POLLOUT)
        wire_fill(wire);
    move_streams(tunnel, waits + own_count + 1);
}

void tunnel_end_input(struct tunnel *tunnel)
{
    for (struct tunnel_stream *stream = tunnel->streams; stream < tunnel->streams + tunnel->count;
         stream++)
        if (stream->mode == TUNNEL_AWAITS_READ && stream->to >= 0)
            stop_writing(tunnel, stream, true);
}

void tunnel_drop_standard(struct tunnel *tunnel)
{
    for (struct tunnel_stream *stream = tunnel->streams; stream < tunnel->streams + tunnel->count;
         stream++) {
        if (stream->id < FIRST_SOCKET_STREAM) {
            fd_close(&stream->from);
            close_destination(stream);
        }
    }
    drop_finished(tunnel);
}

bool tunnel_is_sending(const struct tunnel *tunnel)
{
    for (const struct tunnel_stream *stream = tunnel->streams;
         stream < tunnel->streams + tunnel->count; stream++)
        if (stream->id < FIRST_SOCKET_STREAM ? stream->from >= 0 : may_send(stream))
            return true;
    return false;
}

bool tunnel_is_writing(const struct tunnel *tunnel)
{
    for (const struct tunnel_stream *stream = tunnel->streams;
         stream < tunnel->streams + tunnel->count; stream++)
        if (stream->id < FIRST_SOCKET_STREAM && stream->pending_length > 0)
            return true;
    return false;
}
