/* Writes to one of the caller's descriptors without ever getting stuck in it.
 *
 * The descriptor is shared with other programs, so O_NONBLOCK cannot be set on it. A write that
 * may block is cut short by a timer instead. */
#pragma once

#include "backends/base/arena.h"

#include <signal.h>
#include <stdbool.h>
#include <time.h>

#define TIMED_WRITER_SIGNAL SIGRTMAX

enum { TIMED_WRITER_SIZE = 128 << 10 };

struct timed_writer {
    int fd;
    bool may_block;
    char *buffer;      /* TIMED_WRITER_SIZE bytes */
    size_t start, end; /* what is still to be written */
    int error;         /* of the write that failed; nothing is written after it */
    bool has_timer;
    timer_t timer;
};

static inline bool timed_writer_is_empty(const struct timed_writer *writer)
{
    return writer->start == writer->end;
}

/* Returns the buffer of an empty writer, to fill and then pass to timed_writer_put. */
char *timed_writer_space(struct timed_writer *writer, struct arena *arena);
void timed_writer_put(struct timed_writer *writer, size_t length);
/* Writes as much of the rest as the reader will take now. */
void timed_writer_flush(struct timed_writer *writer);
void timed_writer_close(struct timed_writer *writer);
