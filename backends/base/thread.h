/* Detached threads. */
#pragma once

#include <stdbool.h>

/* Starts a thread with a small stack, which nobody waits for. */
bool thread_start_detached(void *(*work)(void *), void *argument);
