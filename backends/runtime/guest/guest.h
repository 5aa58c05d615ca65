/* The init of a guest, and the commands that it starts. host.h has the supervisor's side.
 *
 * Init changes to another user than the command's, so that the command can neither signal it nor
 * look into it. How the command gets its own user depends on the guest's kernel, and so is up to
 * the backend. */
#pragma once

#include "backends/runtime/guest/config.h"
#include "backends/runtime/init/process.h"

#include <pthread.h>

/* Init's user, unless that is the command's. */
enum { GUEST_INIT_ID = 1 };

/* Copies one output stream from a pipe of the guest's to the host's. */
struct relay {
    int from, to;
    pthread_t thread;
};

struct relays {
    struct relay items[2];
    size_t count;
};

struct guest {
    struct arena *arena;
    int channel; /* to the supervisor */
    struct guest_config config;
    const char *config_bytes; /* that it was parsed from */
    size_t config_size;

    /* The backend sets these before guest_serve or guest_prepare_late_root. */
    /* In the standby process: becomes the policy's user, and keeps CAP_SETPCAP. */
    bool (*become_user)(const struct guest_settings *settings, struct error *error);
    uid_t init_id;
    bool caches_writes; /* the host sees some of them only once they are flushed */
    int cgroup;         /* a version 2 group for the commands, or -1 */
    int terminal;       /* for commands that come without one of their own, or -1 */
    int input_file;     /* the caller's standard input, for commands that get it as a pipe; or -1 */

    pid_t standby; /* the process that is to exec the next command */
    int link;      /* the channel to it, or -1 if it has not been forked */
};

/* connect.c */
/* Returns a guest without descriptors. */
struct guest guest_new(struct arena *arena);
/* Connects to GUEST_SOCKET, and waits for ORDER_CONFIGURE. */
bool guest_connect(struct guest *guest, struct error *error);
/* Waits for an order of this type, and takes the configuration that comes with it. */
bool guest_await_config(struct guest *guest, enum message_type type, struct error *error);

/* late_root.c: for a guest that boots early. Returns once the root of its run is mounted. */
bool guest_prepare_late_root(struct guest *guest, struct error *error);
/* Does nothing in any other guest. */
bool guest_enter_late_root(const struct guest *guest, struct error *error);
/* Takes the page faults that would otherwise come once there is a run. */
void guest_touch_memory(void);

/* init.c: starts and reaps the commands. */
_Noreturn void guest_serve(struct guest *guest);

/* standby.c: forks the process for the next command. It confines itself, sends REPORT_READY if the
 * guest boots early, takes an ORDER_EXEC, and execs once init has closed the link. */
bool guest_fork_standby(struct guest *guest, struct error *error);
/* The same for a live sandbox, as the server's `fork_standby`. */
pid_t guest_fork_live_standby(void *guest, int *link, struct error *error);

/* relay.c */
/* Puts pipes of the guest's own in the place of the host's, among the handles of `order`. */
bool relays_open(struct relays *relays, const struct message *order, int *handles,
                 struct error *error);
bool relays_start(struct relays *relays, struct error *error);
/* Once every writer is gone: waits until all is passed on. */
void relays_finish(struct relays *relays);
