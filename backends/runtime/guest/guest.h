/* The init of a guest, and the command that it starts.
 *
 * gVisor can map only one user to the host, its root. So there the command stays that user, without
 * capabilities and under the policy's number. In a virtual machine it becomes the policy's user. On
 * both, init becomes somebody else: then the command can neither signal it nor look into it. */
#pragma once

#include "backends/microvm/tunnel/endpoint.h"
#include "backends/runtime/guest/job.h"
#include "backends/runtime/protocol.h"
#include "backends/runtime/stdio/streams.h"

#include <pthread.h>

enum { GUEST_INIT_ID = 1 };
/* The descriptor that a link to the terminal leads to; see guest_settings. */
enum { GUEST_TERMINAL = 200 };

/* Carries one output stream from a pipe of the guest's to the host's. */
struct relay {
    int from, to;
    pthread_t thread;
};

struct guest {
    struct guest_job job;
    int channel;
    int terminal;  /* or -1 */
    int input;     /* a file that is standard input, or -1 */
    int cgroup;    /* in a virtual machine, the command's; otherwise -1 */
    bool late;     /* it was parked, and its run's root is LATE_ROOT; then: */
    pid_t standby; /* the command's process, forked beforehand */
    int gate;      /* the channel to that */

    struct message start; /* the order that came with the streams */
    enum stream_kind kinds[3];
    int handles[HANDLE_COUNT];
    struct relay relays[2];
    size_t relay_count;
};

/* call.c */
/* A guest without descriptors. */
void guest_init(struct guest *guest);
/* Connects to GUEST_SOCKET, and takes the job and the streams. */
bool guest_call_supervisor(struct guest *guest, struct arena *arena, struct error *error);
/* The next message on `channel`, with the job and the streams if they come with it. */
bool guest_take_order(struct guest *guest, int channel, struct message *order, struct arena *arena,
                      struct error *error);

/* parked.c: returns once the guest has a run, and that run's root is ready. */
bool guest_park(struct guest *guest, struct arena *arena, struct error *error);

/* Takes the page faults that would otherwise come once there is a run. */
void guest_touch_memory(void);

/* init.c: starts the command, reaps, and reports. */
_Noreturn void guest_serve(struct guest *guest, struct arena *arena);

/* relay.c */
/* Puts pipes of the guest's own in the place of the host's, among the handles. */
bool relays_open(struct guest *guest, struct error *error);
bool relays_start(struct guest *guest, struct error *error);
/* Once every writer is gone: waits until all is passed on. */
void relays_finish(struct guest *guest);

/* start.c */
bool guest_enter_late_root(const struct guest *guest, struct error *error);
/* In the forked process. It waits for the other end of `gate` to be closed. */
_Noreturn void guest_become_command(const struct guest *guest, int gate);
/* The same, forked before there is a run: the job and the streams come through `gate`. */
_Noreturn void guest_stand_by(struct guest *guest, int gate, struct arena *arena);
