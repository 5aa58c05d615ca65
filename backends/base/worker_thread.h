/* A piece of work done on another core while the caller does something else. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

struct worker_thread {
    pthread_t thread;
    bool away;
};

/* Without a second core or a thread, the work is done here and now. It must share no arena with the
 * caller, and the caller must not fork until worker_thread_finish. */
void worker_thread_start(struct worker_thread *worker, void *(*work)(void *), void *argument);
void worker_thread_finish(struct worker_thread *worker);
