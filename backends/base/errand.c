/* One short-lived thread. */
#include "backends/base/errand.h"

#include <sched.h>

void errand_start(struct errand *errand, void *(*work)(void *), void *argument)
{
    /* A new thread tends to queue behind its creator, and this one is over before it would move. */
    cpu_set_t others;
    pthread_attr_t attributes;
    int here = sched_getcpu();
    errand->away = false;
    if (here >= 0 && sched_getaffinity(0, sizeof others, &others) == 0 && CPU_COUNT(&others) > 1 &&
        pthread_attr_init(&attributes) == 0) {
        CPU_CLR((size_t)here, &others);
        errand->away = pthread_attr_setaffinity_np(&attributes, sizeof others, &others) == 0 &&
                       pthread_create(&errand->thread, &attributes, work, argument) == 0;
        pthread_attr_destroy(&attributes);
    }
    if (!errand->away)
        work(argument);
}

void errand_finish(struct errand *errand)
{
    if (errand->away)
        pthread_join(errand->thread, NULL);
    errand->away = false;
}
