/* A piece of work done on another core while the caller does something else. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

struct errand {
    pthread_t thread;
    bool away;
};

/* Without a second core or a thread, the work is done here and now. It must share no arena with the
 * caller, and the caller must not fork until errand_finish. */
void errand_start(struct errand *errand, void *(*work)(void *), void *argument);
void errand_finish(struct errand *errand);
