/* Writes to one of the caller's descriptors without ever getting stuck in it.
 *
 * The descriptor is shared with other programs, so O_NONBLOCK cannot be set on it. A write that
 * may block is cut short by a timer instead. */
#pragma once

#include "backends/base/arena.h"

#include <signal.h>
#include <stdbool.h>
#include <time.h>

#define OUTLET_SIGNAL SIGRTMAX

enum { OUTLET_SIZE = 128 << 10 };

struct outlet {
    int fd;
    bool may_block;
    char *buffer;      /* OUTLET_SIZE bytes */
    size_t start, end; /* what is still to be written */
    int error;         /* of the write that failed; nothing is written after it */
    bool has_timer;
    timer_t timer;
};

static inline bool outlet_is_empty(const struct outlet *outlet)
{
    return outlet->start == outlet->end;
}

/* The buffer of an empty outlet, to fill and then pass to outlet_put. */
char *outlet_space(struct outlet *outlet, struct arena *arena);
void outlet_put(struct outlet *outlet, size_t length);
/* Writes as much of the rest as the reader will take now. */
void outlet_flush(struct outlet *outlet);
void outlet_close(struct outlet *outlet);
