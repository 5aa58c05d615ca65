/* Whether a process in the sandbox is waiting for its terminal's input. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What one look leaves for the next. It starts as zero. */
struct demand {
    bool in_doubt;  /* somebody seemed to wait, but was still running */
    uint64_t ticks; /* the processor time that they had used by then */
};

/* `slave` is the sandbox's terminal, opened without blocking; `proc` is the sandbox's /proc. */
bool demand_for_input(struct demand *demand, int slave, int proc);
