/* Whether a process in the sandbox is waiting for its terminal's input. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What one check remembers for the next. */
struct tty_reader {
    /* In a live sandbox, only the terminal's own session counts, without its leader, who is bx. */
    bool only_session;
    bool in_doubt;  /* a process seemed to wait, but was still running */
    uint64_t ticks; /* the processor time that it had used by then */
};

/* `slave` is the sandbox's terminal, opened without blocking; `proc` is the sandbox's /proc. */
bool tty_reader_is_waiting(struct tty_reader *reader, int slave, int proc);
