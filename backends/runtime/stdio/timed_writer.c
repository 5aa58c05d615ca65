/* Interruptible writes. */
#include "backends/runtime/stdio/timed_writer.h"

#include <errno.h>
#include <unistd.h>

enum { LONGEST_WRITE_NS = 10 * 1000 * 1000 };

static void interrupt_only(int signal_number)
{
    (void)signal_number;
}

static bool make_timer(struct timed_writer *writer)
{
    struct sigaction action = {.sa_handler = interrupt_only};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = TIMED_WRITER_SIGNAL};
    writer->has_timer = sigaction(TIMED_WRITER_SIGNAL, &action, NULL) == 0 &&
                        timer_create(CLOCK_MONOTONIC, &event, &writer->timer) == 0;
    return writer->has_timer;
}

/* It repeats, in case it first fires before the write has begun. */
static void set_timer(struct timed_writer *writer, long nanoseconds)
{
    struct itimerspec every = {{0, nanoseconds}, {0, nanoseconds}};
    /* Without a timer, a stalled reader stalls bx too, and only init enforces the deadline. */
    if (writer->may_block && (writer->has_timer || make_timer(writer)))
        timer_settime(writer->timer, 0, &every, NULL);
}

char *timed_writer_space(struct timed_writer *writer, struct arena *arena)
{
    if (!writer->buffer)
        writer->buffer = arena_alloc(arena, TIMED_WRITER_SIZE);
    return writer->buffer;
}

void timed_writer_put(struct timed_writer *writer, size_t length)
{
    writer->start = 0;
    writer->end = writer->error ? 0 : length;
    timed_writer_flush(writer);
}

void timed_writer_flush(struct timed_writer *writer)
{
    if (timed_writer_is_empty(writer))
        return;
    set_timer(writer, LONGEST_WRITE_NS);
    ssize_t written =
        write(writer->fd, writer->buffer + writer->start, writer->end - writer->start);
    int number = errno;
    set_timer(writer, 0);
    if (written >= 0) {
        writer->start += (size_t)written;
    } else if (number != EINTR && number != EAGAIN) {
        writer->error = number;
        writer->start = writer->end;
    }
}

void timed_writer_close(struct timed_writer *writer)
{
    if (writer->has_timer)
        timer_delete(writer->timer);
    writer->has_timer = false;
}
