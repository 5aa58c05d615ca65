/* A frame is a header, and then the payload. */
#include "backends/microvm/tunnel/wire.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

struct header {
    uint32_t type, length;
    uint64_t stream;
};

enum {
    HEADER = sizeof(struct header),
    IN_SIZE = 4 * (HEADER + LARGEST_FRAME),
    /* It is touched only as it fills. */
    OUT_SIZE = LARGEST_BURST + (2 << 20),
};

void wire_open(struct wire *wire, struct arena *arena, int fd)
{
    *wire = (struct wire){.fd = fd,
                          .in.bytes = arena_alloc(arena, IN_SIZE),
                          .out.bytes = arena_alloc(arena, OUT_SIZE)};
}

void wire_fail(struct wire *wire, const char *fault)
{
    wire->fault = wire->fault ? wire->fault : fault;
}

static void compact(struct wire_queue *queue)
{
    memmove(queue->bytes, queue->bytes + queue->start, queue->end - queue->start);
    queue->end -= queue->start;
    queue->start = 0;
}

void wire_send(struct wire *wire, enum frame_type type, uint64_t stream, const void *bytes,
               size_t length)
{
    struct wire_queue *out = &wire->out;
    const struct header header = {type, (uint32_t)length, stream};
    if (out->start >= wire_backlog(wire))
        compact(out);
    if (out->end + HEADER + length > OUT_SIZE) {
        wire_fail(wire, "has stopped reading its channel");
        return;
    }
    memcpy(out->bytes + out->end, &header, HEADER);
    if (length > 0)
        memcpy(out->bytes + out->end + HEADER, bytes, length);
    out->end += HEADER + length;
}

void wire_flush(struct wire *wire)
{
    /* A failure shows when the wire is read, after all that the peer had still to say. */
    ssize_t written = 1;
    while (wire_backlog(wire) > 0 && written > 0)
        if ((written = write(wire->fd, wire->out.bytes + wire->out.start, wire_backlog(wire))) > 0)
            wire->out.start += (size_t)written;
}

void wire_fill(struct wire *wire)
{
    struct wire_queue *in = &wire->in;
    compact(in);
    if (in->end == IN_SIZE)
        return;
    ssize_t got = read(wire->fd, in->bytes + in->end, IN_SIZE - in->end);
    if (got > 0)
        in->end += (size_t)got;
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        wire_fail(wire, "has stopped");
}

bool wire_next(struct wire *wire, struct frame *frame)
{
    struct wire_queue *in = &wire->in;
    struct header header;
    if (wire->fault || in->end - in->start < HEADER)
        return false;
    memcpy(&header, in->bytes + in->start, HEADER);
    *frame =
        (struct frame){header.type, header.length, header.stream, in->bytes + in->start + HEADER};
    if (frame->type >= FRAME_TYPES || frame->length > LARGEST_FRAME) {
        wire_fail(wire, "sent a malformed frame");
        return false;
    }
    if (in->end - in->start < HEADER + frame->length)
        return false;
    in->start += HEADER + frame->length;
    return true;
}

bool wire_take(struct wire *wire, const struct frame *frame, void *into, size_t size)
{
    if (frame->length == size)
        memcpy(into, frame->bytes, size);
    else
        wire_fail(wire, "sent a frame of the wrong size");
    return frame->length == size;
}
