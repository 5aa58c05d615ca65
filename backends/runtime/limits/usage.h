/* Measures a sandbox from outside, through its own /proc. Process 1 is bx's and is not counted. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct usage {
    uint64_t private_bytes, shared_bytes;
    uint64_t nameless_bytes; /* with USAGE_EXACT: the part of `shared_bytes` that is in no file */
    uint64_t tasks;
    int64_t cpu_us; /* of all processes so far, ended ones included */
};

enum usage_detail {
    USAGE_QUICK = 0,
    /* Counts a page that forks share once instead of once for each. Slow for large processes. */
    USAGE_EXACT = 1,
    USAGE_CPU = 2,
};

struct usage usage_measure(int proc, unsigned detail);
/* The size of the open memfd files, which are memory whether or not anybody maps them. */
uint64_t usage_memfd_bytes(int proc);
