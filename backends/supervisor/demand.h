/* Whether a process in the sandbox is waiting for its terminal's input. */
#pragma once

#include <stdbool.h>

/* `slave` is the sandbox's terminal, opened without blocking; `proc` is the sandbox's /proc. */
bool demand_for_input(int slave, int proc);
