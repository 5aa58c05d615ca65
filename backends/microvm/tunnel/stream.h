/* One stream of the tunnel. It joins descriptors on one side to descriptors on the other, and has a
 * window of its own, so a reader that stalls holds up neither another stream nor a signal. */
#pragma once

#include "backends/microvm/tunnel/wire.h"

enum { STREAM_WINDOW = 256 << 10 };

enum tunnel_mode {
    TUNNEL_PLAIN,
    /* Together, these two take from the caller's input only what the command has read. */
    TUNNEL_PEEKS,       /* sends a copy, and consumes the original once that is taken */
    TUNNEL_AWAITS_READ, /* counts bytes as taken when they have left its pipe */
    /* The host's end of a terminal. It is written a turn late, because the report of the terminal's
     * modes follows the output and must be passed on first. A client shares its socket, so that is
     * never shut down. */
    TUNNEL_TERMINAL,
};

struct tunnel_stream {
    uint64_t id;
    enum tunnel_mode mode;
    int from, to;     /* owned; -1 once that direction is over */
    size_t in_flight; /* sent, and not yet taken */
    char *pending;    /* received, and not yet written */
    size_t pending_length;
    size_t unread; /* written, and not yet counted as taken */
    size_t owed;   /* what its command wrote before it ended, and is not yet written here */
    bool ending;   /* nothing will follow what is pending */
};

bool stream_may_send(const struct tunnel_stream *stream);
/* Each moves what the descriptor will give or take now. */
void stream_send(struct wire *wire, struct tunnel_stream *stream);
void stream_write(struct wire *wire, struct tunnel_stream *stream);
/* Closes `to`. With `broken`, the peer is told to stop sending. */
void stream_stop_writing(struct wire *wire, struct tunnel_stream *stream, bool broken);
void stream_take_frame(struct wire *wire, struct tunnel_stream *stream, const struct frame *frame);
