/* Copies a stream in init's loop, and never blocks. */
#include "backends/base/fd.h"
#include "backends/runtime/init/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

enum { CHUNK = 64 << 10, LARGEST_PIPE = 1 << 20 };

void copy_open(struct stream_copy *copy, int from, int to, struct arena *arena)
{
    *copy = (struct stream_copy){from, to, arena_alloc(arena, CHUNK)};
    if (fcntl(from, F_SETFL, O_NONBLOCK) < 0 || fcntl(to, F_SETFL, O_NONBLOCK) < 0)
        copy_close(copy);
}

struct pollfd copy_wait(const struct stream_copy *copy)
{
    return copy->start < copy->end ? (struct pollfd){copy->to, POLLOUT, 0}
                                   : (struct pollfd){copy->from, POLLIN, 0};
}

static bool has_failed(ssize_t moved)
{
    return moved == 0 || (moved < 0 && errno != EAGAIN && errno != EINTR);
}

/* Returns whether there was anything to read. */
static bool fill(struct stream_copy *copy)
{
    ssize_t got = read(copy->from, copy->buffer, CHUNK);
    copy->start = 0;
    copy->end = (size_t)MAX(got, 0);
    if (has_failed(got))
        copy_close(copy);
    else if (got < 0)
        copy->owed = 0;
    return got > 0;
}

/* When the reader has gone, the guest's pipe is closed, and its next writer gets a SIGPIPE. */
void copy_move(struct stream_copy *copy)
{
    while (copy->from >= 0 && (copy->start < copy->end || fill(copy))) {
        ssize_t put = write(copy->to, copy->buffer + copy->start, copy->end - copy->start);
        if (has_failed(put))
            copy_close(copy);
        if (put <= 0)
            return;
        copy->start += (size_t)put;
        copy->owed -= MIN(copy->owed, (size_t)put);
        if (copy->owed == 0)
            return;
    }
}

/* A process in the background may write on for ever, so what counts as the command's is bounded by
 * what a pipe can hold. */
void copy_note_end(struct stream_copy *copy)
{
    copy->owed = copy->from >= 0 ? LARGEST_PIPE + CHUNK : 0;
    copy_move(copy);
}

void copy_close(struct stream_copy *copy)
{
    fd_close(&copy->from);
    fd_close(&copy->to);
    copy->start = copy->end = copy->owed = 0;
}
