/* Feeds the command's standard input, and takes from the caller's only what the command has read,
 * so that `while read line; do bx run ...; done` sees every line. */
#pragma once

#include "backends/base/error.h"
#include "backends/base/text.h"

#include <poll.h>
#include <sys/stat.h>

struct input {
    struct arena *arena;
    /* How to look at the source without consuming it. A device offers no way. */
    enum { PEEK_PIPE, PEEK_SOCKET, PEEK_FILE, PEEK_NEVER } peek;
    int pipe;     /* the writing end of the command's; -1 once the input is over */
    size_t shown; /* bytes in that pipe which are still in the source too */
    bool started;
    char *buffer;

    /* A regular file is given to the command itself if bx can open it again. */
    const char *path;
    struct stat info;
    off_t start;
    int reopened; /* shares its offset with the command's; not owned */
};

/* For both, `info` describes descriptor 0. Returns NULL unless it is a regular file with a name. */
const char *input_path(const struct stat *info, struct arena *arena);
bool input_open(struct input *input, const struct stat *info, int *inner, struct error *error);
/* Starts feeding, unless the command has been given the file itself. */
void input_start(struct input *input, int reopened);
/* Fills two entries: the source and the pipe. */
void input_prepare(const struct input *input, struct pollfd *waits);
/* Call this after every wake-up: a read by the command announces itself only by SIGIO. */
void input_relay(struct input *input, const struct pollfd *waits);
/* Call this after taking a SIGIO. */
void input_note_read(struct input *input);
/* Leaves the source positioned just past what the command has read. */
void input_close(struct input *input);
