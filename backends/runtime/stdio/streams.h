/* The command's three standard streams. Each grants its direction and nothing more. */
#pragma once

#include "backends/api/sandbox.h"
#include "backends/runtime/stdio/input.h"
#include "backends/runtime/stdio/output.h"
#include "backends/runtime/stdio/terminal.h"

struct streams {
    /* Set before streams_open. */
    bool may_share;       /* the command may be given the caller's own pipes for its output */
    size_t capture_limit; /* for each stream that is captured */

    enum stream_kind kinds[3];
    bool one_output; /* standard output and error are the same pipe */
    int inner[3];    /* the command's end of each pipe, until it has been sent there */
    struct input input;
    struct output outputs[2];
    struct terminal terminal;
};

enum { STREAM_WAITS = 2 + 2 * 2 + 3 };

/* Fails if the caller's streams cannot be given to the command. */
bool streams_check(const struct command *command, struct error *error);
/* Whether one of the command's streams would be a terminal. */
bool streams_use_terminal(const struct command *command);
/* Returns the path of the regular file that would be the command's standard input, or NULL if it is
 * none, or if that path no longer leads to it. */
const char *streams_input_path(const struct command *command, struct arena *arena);

/* Makes `streams` safe to close. */
void streams_init(struct streams *streams, struct arena *arena);
bool streams_open(struct streams *streams, const struct command *command, struct error *error);
/* Closes bx's copies of the command's ends. */
void streams_close_inner(struct streams *streams);
/* Fills STREAM_WAITS entries, and returns when the streams next need attention. */
int64_t streams_prepare(const struct streams *streams, struct pollfd *waits);
void streams_relay(struct streams *streams, const struct pollfd *waits);
/* Once the command is gone: whether all its output has been passed on. */
bool streams_drain(struct streams *streams);
/* Restores the terminal, and puts captured output and any failure to write in the result. */
void streams_close(struct streams *streams, struct result *result);
