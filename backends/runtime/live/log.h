/* The output that no client reads, in a ring that the monitor shares with `bx logs`. */
#pragma once

#include "backends/base/error.h"

#include <poll.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum { LOG_SIZE = 1 << 20, LOG_CHUNK = 64 << 10, MOST_LOG_STREAMS = 512 };

/* The monitor reads a chunk straight into the ring, and raises `total` afterwards. So the ring has
 * a chunk more than its readers may trust. */
struct log_ring {
    _Atomic uint64_t total; /* all the bytes so far */
    _Atomic uint64_t streams;
    char bytes[LOG_SIZE + LOG_CHUNK];
};

struct live_log {
    int file; /* -1 until it is first needed */
    struct log_ring *ring;
    int streams[MOST_LOG_STREAMS];
    size_t count;
};

/* Reads the stream into the log from now on. It takes over the descriptor, even if it fails. */
bool log_add(struct live_log *log, int stream, struct error *error);
/* Reads once from a stream that stays the caller's. Returns false if it has ended. */
bool log_take(struct live_log *log, int stream);
/* Fills `count` entries. */
void log_prepare(const struct live_log *log, struct pollfd *waits);
/* `count` is the number of entries that log_prepare has filled. */
void log_read(struct live_log *log, const struct pollfd *waits, size_t count);
void log_close(struct live_log *log);
