/* Frames over the one byte stream between the bridge and the machine. Neither side trusts what it
 * reads: a frame's size, and all that waits to be sent, are bounded. */
#pragma once

#include "backends/base/arena.h"

#include <stdbool.h>
#include <stdint.h>

enum { LARGEST_FRAME = 64 << 10 };
/* The most that a caller may send at once. It is more than Linux lets a command line have. */
enum { LARGEST_BURST = 7 << 20 };

enum frame_type {
    FRAME_DATA,   /* for a stream */
    FRAME_TAKEN,  /* a uint32_t: so many of a stream's bytes are delivered */
    FRAME_OWED,   /* a uint32_t: its command has ended, and had written so many bytes more */
    FRAME_END,    /* no more data will come on the stream */
    FRAME_BROKEN, /* the stream's reader has gone */

    FRAME_HELLO,   /* up: the machine has booted */
    FRAME_PACK,    /* down: a piece of the pack for the next FRAME_START or ORDER_EXEC */
    FRAME_START,   /* down: a struct start; the pack is the guest's configuration */
    FRAME_MESSAGE, /* a struct message, between the supervisor and the guest's init */
    /* A new stream. Up: the endpoint that was connected to. Down: a published port, as a uint16_t.
     */
    FRAME_OPEN,
    FRAME_QUERY, /* a union address of the guest's, and a DNS query from it or the answer for it */
    FRAME_TYPES,
};

struct frame {
    uint32_t type, length;
    uint64_t stream;
    const char *bytes; /* valid until the wire is next filled; not aligned */
};

struct wire {
    int fd; /* does not block */
    struct wire_queue {
        char *bytes;
        size_t start, end;
    } in, out;
    const char *fault; /* why it has ended, or NULL */
};

void wire_open(struct wire *wire, struct arena *arena, int fd);
void wire_send(struct wire *wire, enum frame_type type, uint64_t stream, const void *bytes,
               size_t length);
/* Writes and reads what the descriptor will take or give now. */
void wire_flush(struct wire *wire);
void wire_fill(struct wire *wire);
/* The next whole frame that has been read. */
bool wire_next(struct wire *wire, struct frame *frame);
/* Copies out a payload that must have exactly this size, or ends the wire. */
bool wire_take(struct wire *wire, const struct frame *frame, void *into, size_t size);
void wire_fail(struct wire *wire, const char *fault);

static inline size_t wire_backlog(const struct wire *wire)
{
    return wire->out.end - wire->out.start;
}
