/* Moves one stream's bytes between its descriptors and the wire. */
#include "backends/microvm/tunnel/stream.h"

#include "backends/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

static bool would_block(void)
{
    return errno == EAGAIN || errno == EINTR;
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

bool stream_may_send(const struct tunnel_stream *stream)
{
    return stream->from >= 0 &&
           stream->in_flight < (stream->mode == TUNNEL_PEEKS ? 1 : STREAM_WINDOW);
}

void stream_send(struct wire *wire, struct tunnel_stream *stream)
{
    char chunk[LARGEST_FRAME];
    size_t room = MIN(sizeof chunk, STREAM_WINDOW - stream->in_flight);
    ssize_t got = stream->mode == TUNNEL_PEEKS ? peek(stream->from, chunk, room)
                                               : read(stream->from, chunk, room);
    if (got > 0) {
        stream->in_flight += (size_t)got;
        wire_send(wire, FRAME_DATA, stream->id, chunk, (size_t)got);
    } else if (got == 0 || !would_block()) {
        fd_close(&stream->from);
        wire_send(wire, FRAME_END, stream->id, NULL, 0);
    }
}

/* Each report is a trip through the emulator, so a plain stream saves them up. */
static void report_taken(struct wire *wire, struct tunnel_stream *stream, bool final)
{
    int left = 0;
    if (stream->mode != TUNNEL_AWAITS_READ
            ? stream->unread < STREAM_WINDOW / 4
            : stream->unread == 0 || ioctl(stream->to, FIONREAD, &left) < 0 || (left > 0 && !final))
        return;
    uint32_t taken = (uint32_t)(stream->unread - MIN((size_t)left, stream->unread));
    stream->unread = 0;
    wire_send(wire, FRAME_TAKEN, stream->id, &taken, sizeof taken);
}

void stream_stop_writing(struct wire *wire, struct tunnel_stream *stream, bool broken)
{
    report_taken(wire, stream, true);
    if (broken)
        wire_send(wire, FRAME_BROKEN, stream->id, NULL, 0);
    if (stream->mode != TUNNEL_TERMINAL)
        shutdown(stream->to, SHUT_WR);
    fd_close(&stream->to);
    free(stream->pending);
    stream->pending = NULL;
    stream->pending_length = 0;
}

void stream_write(struct wire *wire, struct tunnel_stream *stream)
{
    ssize_t written =
        stream->pending_length ? write(stream->to, stream->pending, stream->pending_length) : 0;
    if (written > 0) {
        stream->pending_length -= (size_t)written;
        stream->unread += (size_t)written;
        stream->owed -= MIN(stream->owed, (size_t)written);
        memmove(stream->pending, stream->pending + written, stream->pending_length);
    }
    bool broken = written < 0 && !would_block();
    if (broken || (stream->ending && stream->pending_length == 0))
        stream_stop_writing(wire, stream, broken);
    else
        report_taken(wire, stream, false);
}

static void take_data(struct wire *wire, struct tunnel_stream *stream, const struct frame *frame)
{
    if (stream->to < 0)
        return;
    if (frame->length > STREAM_WINDOW - stream->pending_length) {
        wire_fail(wire, "sent more than its window");
    } else if (!stream->pending && !(stream->pending = malloc(STREAM_WINDOW))) {
        stream_stop_writing(wire, stream, true);
    } else {
        memcpy(stream->pending + stream->pending_length, frame->bytes, frame->length);
        stream->pending_length += frame->length;
        if (stream->mode != TUNNEL_TERMINAL)
            stream_write(wire, stream);
    }
}

static void take_receipt(struct wire *wire, struct tunnel_stream *stream, const struct frame *frame)
{
    char discarded[LARGEST_FRAME];
    uint32_t taken;
    if (!wire_take(wire, frame, &taken, sizeof taken))
        return;
    if (taken > stream->in_flight) {
        wire_fail(wire, "took more than it was sent");
        return;
    }
    stream->in_flight -= taken;
    if (stream->mode == TUNNEL_PEEKS && stream->from >= 0 &&
        read(stream->from, discarded, MIN(taken, sizeof discarded)) < 0)
        fd_close(&stream->from);
}

void stream_take_frame(struct wire *wire, struct tunnel_stream *stream, const struct frame *frame)
{
    uint32_t owed;
    if (frame->type == FRAME_DATA) {
        take_data(wire, stream, frame);
    } else if (frame->type == FRAME_TAKEN) {
        take_receipt(wire, stream, frame);
    } else if (frame->type == FRAME_OWED) {
        if (wire_take(wire, frame, &owed, sizeof owed))
            stream->owed = stream->pending_length + owed;
    } else if (frame->type == FRAME_BROKEN) {
        if (stream->mode != TUNNEL_TERMINAL)
            shutdown(stream->from, SHUT_RD);
        fd_close(&stream->from);
    } else if (stream->to >= 0) {
        stream->ending = true;
        stream_write(wire, stream);
    }
}
