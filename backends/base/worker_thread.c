/* One short-lived thread. */
#include "backends/base/worker_thread.h"

#include <sched.h>

void worker_thread_start(struct worker_thread *worker, void *(*work)(void *), void *argument)
{
    /* A new thread tends to queue behind its creator, and this one is over before it would move. */
    cpu_set_t others;
    pthread_attr_t attributes;
    int here = sched_getcpu();
    worker->away = false;
    if (here >= 0 && sched_getaffinity(0, sizeof others, &others) == 0 && CPU_COUNT(&others) > 1 &&
        pthread_attr_init(&attributes) == 0) {
        CPU_CLR((size_t)here, &others);
        worker->away = pthread_attr_setaffinity_np(&attributes, sizeof others, &others) == 0 &&
                       pthread_create(&worker->thread, &attributes, work, argument) == 0;
        pthread_attr_destroy(&attributes);
    }
    if (!worker->away)
        work(argument);
}

void worker_thread_finish(struct worker_thread *worker)
{
    if (worker->away)
        pthread_join(worker->thread, NULL);
    worker->away = false;
}
