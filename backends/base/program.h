/* Runs a program of the host's, outside any sandbox, for what it prints. */
#pragma once

#include "backends/base/text.h"

struct program_call {
    const char *const *argv;        /* the first is a path */
    const char *const *environment; /* NULL for an empty one */
    const char *directory;          /* NULL for the current one */
    int input, output;              /* in the place of nothing, and of the answer; 0 for those */
    bool own_errors;                /* its standard error is bx's, rather than part of the answer */
    int timeout_ms;                 /* or 0; only with `output` and `own_errors` */
    bool timed_out;                 /* set if it was killed for that, with what it had started */
    int status;                     /* set to its wait status */
};

/* Returns up to 1Mi of its output and errors, or NULL with errno set. */
const char *program_output(struct arena *arena, struct program_call *call);
