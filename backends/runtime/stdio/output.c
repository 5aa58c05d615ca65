/* The command writes to a pipe of its own, since the caller's descriptor would be a grant: through
 * /proc it could be opened again for reading, or its file truncated. */
#include "backends/runtime/stdio/output.h"

#include "backends/base/clock.h"
#include "backends/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

enum { LARGE_PIPE = 1 << 20, NAP_NS = 150000 };

/* A stream counts as fast while it would fill a large pipe in this time. */
#define FLOW_WINDOW (10 * MILLISECOND)

bool output_open_pipe(struct output *output, int *inner, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    output->pipe = ends[0];
    *inner = ends[1];
    return fcntl(output->pipe, F_SETFL, O_NONBLOCK) == 0 || fail_errno(error, "cannot make a pipe");
}

void output_prepare(const struct output *output, struct pollfd *waits)
{
    bool held_up = output->full || !timed_writer_is_empty(&output->writer);
    waits[0] = (struct pollfd){held_up ? -1 : output->pipe, POLLIN, 0};
    /* Even with nothing to write, poll reports a reader that has gone. */
    waits[1] =
        (struct pollfd){output_is_over(output) ? -1 : output->writer.fd, held_up ? POLLOUT : 0, 0};
}

/* If it woke for every small write, bx would cost more than the command. So a fast stream gets
 * large pipes, which count against a quota of the user's, and a moment to fill them. */
static void note_flow(struct output *output, ssize_t moved)
{
    int64_t now = clock_now();
    if (now - output->window_start > FLOW_WINDOW) {
        output->flowing =
            output->window_bytes >= LARGE_PIPE && now - output->window_start < 2 * FLOW_WINDOW;
        output->window_start = now;
        output->window_bytes = 0;
    }
    output->window_bytes += (size_t)MAX(moved, 0);
    output->owed -= MIN(output->owed, (size_t)MAX(moved, 0));
    if (!output->flowing || moved <= 0)
        return;
    if (output->capacity == 0) {
        output->capacity = fcntl(output->pipe, F_SETPIPE_SZ, LARGE_PIPE);
        if (output->splicing)
            fcntl(output->writer.fd, F_SETPIPE_SZ, LARGE_PIPE);
    }
    if (output->splicing && moved < output->capacity / 2)
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

static void splice_some(struct output *output, bool readable)
{
    ssize_t moved =
        splice(output->pipe, NULL, output->writer.fd, NULL, LARGE_PIPE, SPLICE_F_NONBLOCK);
    output->full = moved < 0 && errno == EAGAIN && readable;
    if (moved < 0 && errno != EAGAIN && errno != EINTR)
        output->splicing = false; /* a plain write will say what is wrong */
    if (moved == 0)
        fd_close(&output->pipe);
    else
        note_flow(output, moved);
}

static void copy_some(struct output *output)
{
    char *space = timed_writer_space(&output->writer, output->arena);
    ssize_t got = read(output->pipe, space, TIMED_WRITER_SIZE);
    if (got == 0)
        fd_close(&output->pipe);
    if (got <= 0)
        return;
    note_flow(output, got);
    if (output->capture.bytes)
        capture_add(&output->capture, space, (size_t)got);
    if (output->writer.fd >= 0)
        timed_writer_put(&output->writer, (size_t)got);
}

void output_note_end(struct output *output)
{
    int queued = 0;
    if (output->pipe >= 0 && ioctl(output->pipe, FIONREAD, &queued) == 0)
        output->owed = (size_t)queued;
}

void output_relay(struct output *output, const struct pollfd *waits)
{
    if ((waits[1].revents & (POLLERR | POLLHUP | POLLNVAL)) && !output->writer.error) {
        output->writer.error = EPIPE;
        output->writer.start = output->writer.end;
    } else if (output->splicing && (waits[0].revents || waits[1].revents)) {
        splice_some(output, waits[0].revents);
    } else if (waits[1].revents) {
        timed_writer_flush(&output->writer);
    } else if (waits[0].revents) {
        copy_some(output);
    }
    /* The command's next write then fails as it would have on the caller's pipe. */
    if (output->writer.error)
        fd_close(&output->pipe);
}
