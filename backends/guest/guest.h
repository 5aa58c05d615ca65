/* The first process of a guest, and the command that it starts. Private to this directory.
 *
 * The engine can map only one user to the host, its root. So the command stays that user, without
 * capabilities and under the policy's number, and it is init that becomes somebody else: then the
 * command can neither signal it nor look into it. */
#pragma once

#include "backends/guest/job.h"
#include "backends/supervisor/channel.h"
#include "backends/supervisor/streams.h"

#include <pthread.h>

enum { GUEST_INIT_ID = 1 };
/* Where /dev/tty is a link, the descriptor that it leads to. */
enum { GUEST_TERMINAL = 200 };

/* Carries one output stream from a pipe of the guest's to the host's. */
struct relay {
    int from, to;
    pthread_t thread;
};

struct guest {
    struct guest_job job;
    int channel;
    int terminal; /* or -1 */
    enum stream_kind kinds[3];
    int handles[HANDLE_COUNT];
    struct relay relays[2];
    size_t relay_count;
};

/* relay.c */
/* Puts pipes of the guest's own in the place of the host's, among the handles. */
bool relays_open(struct guest *guest, struct error *error);
bool relays_start(struct guest *guest, struct error *error);
/* Once every writer is gone: waits until all is passed on. */
void relays_finish(struct guest *guest);

/* start.c: in the forked process. It waits for the other end of `gate` to be closed. */
_Noreturn void guest_become_command(const struct guest *guest, int gate);
