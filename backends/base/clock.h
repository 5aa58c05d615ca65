/* Monotonic time, in microseconds. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <time.h>

#define MILLISECOND INT64_C(1000)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX

static inline int64_t clock_now(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

/* The timeout to give poll(2) so that it returns no earlier than `moment`. */
static inline int clock_poll_timeout(int64_t moment)
{
    if (moment == NEVER)
        return -1;
    int64_t left = (moment - clock_now() + MILLISECOND - 1) / MILLISECOND;
    return left < 0 ? 0 : left > INT_MAX ? INT_MAX : (int)left;
}
