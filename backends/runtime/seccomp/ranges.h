/* The filter's first stage: a binary search over ranges of system call numbers.
 *
 * libseccomp spends two instructions on every call that it allows, and the kernel's time to load a
 * filter grows with its length. Allowed calls mostly have neighbouring numbers. */
#pragma once

#include "backends/base/arena.h"

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>

enum { RANGES_CALLS = 1024 };

struct program {
    VECTOR_OF(struct sock_filter);
};

/* Allows the numbers marked in `allowed` on the architecture `arch`. Every other call continues at
 * the first instruction that is appended. */
struct program ranges_compile(struct arena *arena, uint32_t arch, const bool allowed[RANGES_CALLS]);
