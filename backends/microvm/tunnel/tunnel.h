/* Carries many streams over one wire. The same code runs at both ends. */
#pragma once

#include "backends/microvm/tunnel/stream.h"

#include <poll.h>

/* A command's streams are the three standard ones and its terminal. Their ids follow from the
 * command's number. No id is used twice, so a late frame cannot reach another stream. */
enum { TERMINAL_STREAM = 3, STREAMS_EACH };
#define FIRST_SOCKET_STREAM ((uint64_t)STREAMS_EACH << 32)
#define FIRST_INBOUND_STREAM (UINT64_C(1) << 63)

static inline uint64_t tunnel_id(uint32_t command, int stream)
{
    return (uint64_t)command * STREAMS_EACH + (unsigned)stream;
}

/* The two are counted apart, so that a guest's connections leave room for the next command. */
enum { MOST_SOCKET_STREAMS = 1024, MOST_COMMAND_STREAMS = 4096 };
enum { MOST_STREAMS = MOST_SOCKET_STREAMS + MOST_COMMAND_STREAMS, MOST_OWN_WAITS = 1200 };
/* Streams are not read while the wire has this much to send. */
enum { FULL_WIRE = 256 << 10 };

struct tunnel {
    struct wire wire;
    struct {
        struct tunnel_stream items[MOST_STREAMS];
        size_t count;
    } streams;
    size_t first; /* the stream that is served first; they take turns at that */
};

bool tunnel_has_room_for_socket(struct tunnel *tunnel);
bool tunnel_has_room_for_command(struct tunnel *tunnel);
/* Takes over both descriptors, which are two even for one socket, and makes them non-blocking.
 * Either may be -1. If both are, or there is no room, the peer's stream is ended instead. */
void tunnel_add(struct tunnel *tunnel, uint64_t id, enum tunnel_mode mode, int from, int to);
/* The same for one descriptor that is both read and written. */
void tunnel_add_duplex(struct tunnel *tunnel, uint64_t id, enum tunnel_mode mode, int fd);
/* Waits once for the wire, the streams and the caller's own descriptors, and moves what is ready.
 */
void tunnel_wait(struct tunnel *tunnel, struct pollfd *own, size_t own_count, int64_t until);
/* The next frame that is not a stream's. */
bool tunnel_next(struct tunnel *tunnel, struct frame *frame);

/* The machine's side. */
/* Tells the peer what the commands have read of their input. */
void tunnel_count_input(struct tunnel *tunnel);
/* The command has ended: closes its input, and tells the peer how much output is still to come. */
void tunnel_end_command(struct tunnel *tunnel, uint32_t command);
/* Whether there is output still to be sent. A stalled socket does not count. */
bool tunnel_is_sending(const struct tunnel *tunnel);

/* The bridge's side, for a command that has ended. */
enum output_state { OUTPUT_WRITTEN, OUTPUT_ON_THE_WAY, OUTPUT_AWAITS_READER };
enum output_state tunnel_output_state(const struct tunnel *tunnel, uint32_t command);
/* Takes no more of its input or its keys, and tells the peer nothing. */
void tunnel_close_input(struct tunnel *tunnel, uint32_t command);
