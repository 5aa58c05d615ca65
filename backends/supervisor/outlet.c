/* Interruptible writes. */
#include "backends/supervisor/outlet.h"

#include <errno.h>
#include <unistd.h>

enum { LONGEST_WRITE_NS = 10 * 1000 * 1000 };

static void interrupt_only(int signal_number)
{
    (void)signal_number;
}

static bool make_timer(struct outlet *outlet)
{
    struct sigaction action = {.sa_handler = interrupt_only};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = OUTLET_SIGNAL};
    outlet->has_timer = sigaction(OUTLET_SIGNAL, &action, NULL) == 0 &&
                        timer_create(CLOCK_MONOTONIC, &event, &outlet->timer) == 0;
    return outlet->has_timer;
}

/* It repeats, in case it first fires before the write has begun. */
static void set_timer(struct outlet *outlet, long nanoseconds)
{
    struct itimerspec every = {{0, nanoseconds}, {0, nanoseconds}};
    /* Without a timer a stalled reader stalls bx too, and init keeps the deadline alone. */
    if (outlet->may_block && (outlet->has_timer || make_timer(outlet)))
        timer_settime(outlet->timer, 0, &every, NULL);
}

char *outlet_space(struct outlet *outlet, struct arena *arena)
{
    if (!outlet->buffer)
        outlet->buffer = arena_alloc(arena, OUTLET_SIZE);
    return outlet->buffer;
}

void outlet_put(struct outlet *outlet, size_t length)
{
    outlet->start = 0;
    outlet->end = outlet->error ? 0 : length;
    outlet_flush(outlet);
}

void outlet_flush(struct outlet *outlet)
{
    if (outlet_is_empty(outlet))
        return;
    set_timer(outlet, LONGEST_WRITE_NS);
    ssize_t written =
        write(outlet->fd, outlet->buffer + outlet->start, outlet->end - outlet->start);
    int number = errno;
    set_timer(outlet, 0);
    if (written >= 0) {
        outlet->start += (size_t)written;
    } else if (number != EINTR && number != EAGAIN) {
        outlet->error = number;
        outlet->start = outlet->end;
    }
}

void outlet_close(struct outlet *outlet)
{
    if (outlet->has_timer)
        timer_delete(outlet->timer);
    outlet->has_timer = false;
}
