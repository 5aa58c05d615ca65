/* Runs a program on the host, outside any sandbox, and captures its output. */
#pragma once

#include "backends/base/text.h"

struct program_call {
    const char *const *argv;        /* the first is a path */
    const char *const *environment; /* NULL for an empty one */
    const char *directory;          /* NULL for the current one */
    int input, output;              /* descriptors; 0 means /dev/null, and captured */
    bool own_errors;                /* standard error is bx's own, and is not captured */
    int timeout_ms;                 /* 0 for none; needs `output` and `own_errors` */
    bool timed_out;                 /* set if the timeout killed it and its descendants */
    int status;                     /* set to its wait status */
};

/* Returns up to 1Mi of its standard output and error, or NULL with errno set. */
const char *program_output(struct arena *arena, struct program_call *call);
