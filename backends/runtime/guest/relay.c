/* Passes output on, with a thread of init's for each stream. When the host's pipe breaks, the
 * guest's is closed, and the next process that writes to it gets its SIGPIPE. */
#include "backends/base/fd.h"
#include "backends/runtime/guest/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

bool relays_open(struct relays *relays, const struct message *order, int *handles,
                 struct error *error)
{
    for (int stream = 1; stream <= 2; stream++) {
        int ends[2];
        if (order->streams[stream] != STREAM_PIPE)
            continue;
        bool shared = stream == 2 && (order->number & EXEC_ONE_OUTPUT);
        if (shared ? dup3(handles[1], handles[2], O_CLOEXEC) < 0 : pipe2(ends, O_CLOEXEC) < 0)
            return fail_errno(error, "the guest cannot make a pipe");
        if (!shared) {
            relays->items[relays->count++] = (struct relay){.from = ends[0], .to = handles[stream]};
            handles[stream] = ends[1];
        }
    }
    return true;
}

static void *pass_on(void *argument)
{
    struct relay *relay = argument;
    char chunk[65536];
    ssize_t got;
    do
        got = TEMP_FAILURE_RETRY(read(relay->from, chunk, sizeof chunk));
    while (got > 0 && fd_write_all(relay->to, chunk, (size_t)got));
    fd_close(&relay->from);
    fd_close(&relay->to);
    return NULL;
}

bool relays_start(struct relays *relays, struct error *error)
{
    for (size_t i = 0; i < relays->count; i++)
        if ((errno = pthread_create(&relays->items[i].thread, NULL, pass_on, &relays->items[i])))
            return fail_errno(error, "the guest cannot relay output");
    return true;
}

void relays_finish(struct relays *relays)
{
    for (size_t i = 0; i < relays->count; i++)
        pthread_join(relays->items[i].thread, NULL);
}
