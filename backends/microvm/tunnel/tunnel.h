/* Carries many streams over one wire. A stream joins descriptors on one side to descriptors on the
 * other. Each has a window of its own, so a reader that stalls holds up neither another stream nor
 * a signal. The same code runs at both ends. */
#pragma once

#include "backends/microvm/tunnel/wire.h"

#include <poll.h>

/* The standard streams have their own numbers, which they and the terminal use again for each
 * command. A socket's number is never used twice. */
enum { TERMINAL_STREAM = 3, FIRST_SOCKET_STREAM, FIRST_INBOUND_STREAM = 1 << 30 };
enum { MOST_STREAMS = 1024, STREAM_WINDOW = 256 << 10, MOST_OWN_WAITS = 1200 };

/* Together, the last two take from the caller's input only what the command has read. */
enum tunnel_mode {
    TUNNEL_PLAIN,
    TUNNEL_PEEKS,       /* sends a copy, and consumes the original once that is taken */
    TUNNEL_AWAITS_READ, /* counts bytes as taken when they have left its pipe */
};

struct tunnel_stream {
    uint32_t id;
    enum tunnel_mode mode;
    int from, to;     /* owned; -1 once that direction is over */
    size_t in_flight; /* sent, and not yet taken */
    char *pending;    /* received, and not yet written */
    size_t pending_length;
    size_t unread; /* written, and not yet counted as taken */
    bool ending;   /* nothing will follow what is pending */
};

struct tunnel {
    struct wire wire;
    struct tunnel_stream streams[MOST_STREAMS];
    size_t count;
};

/* Takes over both descriptors, which are two even for one socket, and makes them non-blocking.
 * Either may be -1. If there is no room, the peer's stream is ended instead. */
void tunnel_add(struct tunnel *tunnel, uint32_t id, enum tunnel_mode mode, int from, int to);
void tunnel_add_socket(struct tunnel *tunnel, uint32_t id, int socket);
/* Waits once for the wire, the streams and the caller's own descriptors, and moves what is ready.
 */
void tunnel_wait(struct tunnel *tunnel, struct pollfd *own, size_t own_count, int64_t until);
/* The next frame that is not a stream's. */
bool tunnel_next(struct tunnel *tunnel, struct frame *frame);
/* Once the command is gone: says how much of its input it read. */
void tunnel_end_input(struct tunnel *tunnel);
/* Closes the standard streams and the terminal, and tells the peer nothing. */
void tunnel_drop_standard(struct tunnel *tunnel);
/* Whether there is output still to be sent. A stalled socket does not count. */
bool tunnel_is_sending(const struct tunnel *tunnel);
/* Whether output of the command's has been received, and is still to be written. */
bool tunnel_is_writing(const struct tunnel *tunnel);
