/* Relays one output stream from the command's own pipe, and captures it if asked. */
#pragma once

#include "backends/runtime/stdio/capture.h"
#include "backends/runtime/stdio/timed_writer.h"

#include <poll.h>

struct output {
    struct arena *arena;
    int pipe;                   /* the reading end; -1 once the stream is over */
    struct timed_writer writer; /* its fd is -1 if the stream is only captured */
    struct capture capture;
    bool splicing; /* pipe to pipe, so the bytes need not pass through bx */
    bool full;     /* while splicing: the caller's pipe has no room */

    size_t owed; /* see output_note_end */

    bool flowing;
    int64_t window_start;
    size_t window_bytes;
    int capacity; /* of the pipe once it has been enlarged; -1 if it could not be */
};

/* Makes the pipe. `*inner` is its writing end. */
bool output_open_pipe(struct output *output, int *inner, struct error *error);
/* Fills two entries: the pipe and the destination. */
void output_prepare(const struct output *output, struct pollfd *waits);
void output_relay(struct output *output, const struct pollfd *waits);

/* The command has ended, and something else may go on writing to the pipe. What is in it now is
 * owed to the caller. */
void output_note_end(struct output *output);

static inline bool output_has_paid(const struct output *output)
{
    return (output->pipe < 0 || output->owed == 0) && timed_writer_is_empty(&output->writer);
}

static inline bool output_is_over(const struct output *output)
{
    return output->pipe < 0 && timed_writer_is_empty(&output->writer);
}
