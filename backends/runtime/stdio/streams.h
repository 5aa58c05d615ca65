/* The command's three standard streams. Each grants its direction and nothing more. */
#pragma once

#include "backends/api/backend.h"
#include "backends/runtime/stdio/input.h"
#include "backends/runtime/stdio/output.h"
#include "backends/runtime/stdio/terminal.h"

enum stream_kind {
    STREAM_PIPE,   /* a pipe of the command's own, which bx relays */
    STREAM_SHARED, /* the caller's pipe, where that grants only writing */
    STREAM_TERMINAL,
    STREAM_NULL,
    STREAM_CLOSED,
};

struct streams {
    bool may_share; /* the command is another user on the host than any of the caller's */
    enum stream_kind kinds[3];
    int inner[3]; /* the command's end of each pipe, until init has its copy */
    struct input input;
    struct output outputs[3]; /* standard output and error, and an engine's log */
    int log_inner;
    struct terminal terminal;
};

enum { STREAM_WAITS = 2 + 3 * 2 + 3 };

/* Makes `streams` safe to close. */
void streams_init(struct streams *streams, struct arena *arena);
bool streams_open(struct streams *streams, const struct job *job, struct error *error);
/* A pipe whose end is kept, for what an engine has to say when it fails. */
bool streams_open_log(struct streams *streams, struct error *error);
/* Reads that log from a copy of `source` instead, which does not block. */
void streams_take_log(struct streams *streams, int source);
/* All that the engine has said, without white space at its ends. */
const char *streams_read_log(struct streams *streams);
/* Closes bx's copies of the inner ends, except those that a guest is still to be sent. */
void streams_launched(struct streams *streams, bool guest_to_come);
/* Fills STREAM_WAITS entries, and returns when the streams next need attention. */
int64_t streams_prepare(const struct streams *streams, struct pollfd *waits);
void streams_relay(struct streams *streams, const struct pollfd *waits);
/* Once the command is gone: whether all its output has been passed on. */
bool streams_drain(struct streams *streams);
/* Restores the terminal, and puts captured output and any failure to write in the result. */
void streams_close(struct streams *streams, struct result *result);
