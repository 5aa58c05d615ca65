/* Reads the clock that files get their times from. */
#pragma once

#include <stdint.h>

/* Returns a descriptor for file_clock_now, or -1. */
int file_clock_open(void);
/* No file that changes from now on gets an earlier time. From Linux 6.13 on, no file that has
 * already changed has this time or a later one. Before that, those of the same tick have. */
int64_t file_clock_now(int clock);
