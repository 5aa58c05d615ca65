/* Records traffic and denials in the memory that bx reads when the sandbox has ended. */
#include "backends/runtime/network/relay/internal.h"

#include <stdio.h>

void stats_add_denial(struct relay *relay, const char *what, const char *reason, const char *hint)
{
    pthread_mutex_lock(&relay->lock);
    for_each_in (denial, relay->config->stats->denials) {
        if (!*denial->what) {
            snprintf(denial->reason, sizeof denial->reason, "%s", reason);
            snprintf(denial->hint, sizeof denial->hint, "%s", hint ? hint : "");
            snprintf(denial->what, sizeof denial->what, "%s", what);
        }
        if (text_equal(denial->what, what) &&
            strncmp(denial->reason, reason, sizeof denial->reason - 1) == 0) {
            denial->count++;
            break;
        }
    }
    pthread_mutex_unlock(&relay->lock);
}

/* When the table is full, its last entry counts all remaining hosts together. */
struct stats_host *stats_add_connection(struct relay *relay, const char *endpoint)
{
    struct stats_host *traffic = relay->config->stats->hosts;
    const struct stats_host *last = traffic + STATS_HOSTS - 1;
    pthread_mutex_lock(&relay->lock);
    while (traffic < last && *traffic->name && !text_equal(traffic->name, endpoint))
        traffic++;
    snprintf(traffic->name, sizeof traffic->name, "%s", traffic < last ? endpoint : "others");
    pthread_mutex_unlock(&relay->lock);
    traffic->connections++;
    return traffic;
}

void stats_set_failure(struct relay *relay, struct stats_host *traffic, const char *reason)
{
    pthread_mutex_lock(&relay->lock);
    snprintf(traffic->failure, sizeof traffic->failure, "%s", reason);
    pthread_mutex_unlock(&relay->lock);
}
