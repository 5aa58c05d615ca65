/* Passes output on, a thread of init's for each stream. When the host's pipe breaks, the guest's is
 * closed, and the next process to write to it gets its SIGPIPE. */
#include "backends/base/fd.h"
#include "backends/runtime/guest/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

bool relays_open(struct guest *guest, struct error *error)
{
    const struct guest_settings *settings = &guest->job.settings;
    int *handles = guest->handles;
    for (int stream = 1; settings->own_pipes && stream <= 2; stream++) {
        int ends[2];
        if (guest->kinds[stream] != STREAM_PIPE)
            continue;
        bool shared = stream == 2 && settings->one_output;
        if (shared ? dup3(handles[1], handles[2], O_CLOEXEC) < 0 : pipe2(ends, O_CLOEXEC) < 0)
            return fail_errno(error, "the guest cannot make a pipe");
        if (!shared) {
            guest->relays[guest->relay_count++] =
                (struct relay){.from = ends[0], .to = handles[stream]};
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

bool relays_start(struct guest *guest, struct error *error)
{
    for (size_t i = 0; i < guest->relay_count; i++)
        if ((errno = pthread_create(&guest->relays[i].thread, NULL, pass_on, &guest->relays[i])))
            return fail_errno(error, "the guest cannot relay output");
    return true;
}

void relays_finish(struct guest *guest)
{
    for (size_t i = 0; i < guest->relay_count; i++)
        pthread_join(guest->relays[i].thread, NULL);
}
