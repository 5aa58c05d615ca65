/* Frames over the one byte stream between the bridge and the machine. Neither side trusts what it
 * reads: a frame's size, and all that waits to be sent, are bounded. */
#pragma once

#include "backends/base/arena.h"

#include <stdbool.h>
#include <stdint.h>

enum { LARGEST_FRAME = 64 << 10 };

enum frame_type {
    FRAME_DATA,   /* for a lane */
    FRAME_TAKEN,  /* a uint32_t: so many of a lane's bytes are delivered */
    FRAME_END,    /* no more data will come on the lane */
    FRAME_BROKEN, /* the lane's reader has gone */

    FRAME_HELLO,   /* up: the machine has booted */
    FRAME_JOB,     /* down: a piece of the guest's job */
    FRAME_START,   /* down: a struct start */
    FRAME_MESSAGE, /* a struct message, between the supervisor and the guest's init */
    FRAME_OPEN,  /* a new lane. Up: the door that it came in by. Down: a uint16_t, the port to visit
                  */
    FRAME_QUERY, /* a union address of the guest's, and a DNS query from it or the answer for it */
    FRAME_TYPES,
};

struct frame {
    uint32_t type, lane, length;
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
void wire_send(struct wire *wire, enum frame_type type, uint32_t lane, const void *bytes,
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
