/* What the monitor's files share. Private to this directory. */
#pragma once

#include "backends/api/live.h"
#include "backends/runtime/jail/sandbox.h"
#include "backends/runtime/live/log.h"
#include "backends/runtime/live/refresh.h"

enum { MOST_CLIENTS = 1024, MOST_WORKERS = 64 };

/* The times that the sandbox has hit each limit, and its network's figures. A command is told of
 * what these have gained while it ran. */
struct counters {
    uint64_t memory, pids;
    struct result network;
};

/* One connection, and its command. It stays until both have ended. */
struct client {
    struct client *next;
    struct arena arena;
    int socket; /* -1 once the peer has gone */
    enum {
        CLIENT_NEW,     /* its request has not come */
        CLIENT_QUEUED,  /* its request waits for a worker */
        CLIENT_ORDERS,  /* its command has not come */
        CLIENT_RUNNING, /* that has been sent to init */
        CLIENT_SERVED,
    } state;
    char request[LIVE_LONGEST_REQUEST + 1];

    uint64_t refresh; /* the number of the one that it needs, or 0 if that is not known */
    bool is_job;      /* the hook job_begins has been called for it */
    uint32_t command;
    const char *id;
    struct strings argv;
    const char *const *logged_argv;
    bool detached, started, failed;
    bool is_interactive;        /* its input is a terminal */
    bool must_end, told_to_end; /* an ORDER_TERMINATE is owed, or has been sent */
    bool recorded;              /* its end is in the audit log, or on its way there */
    uint64_t timeout_ms, limits_hit;
    int64_t began, deadline, give_up_at;
    int terminal[2]; /* the socket to a guest's terminal, until the client has it */
    struct counters before;
    struct result result;
};

struct monitor {
    struct sandbox *sandbox;
    struct jail *jail;
    struct monitor_options options;
    struct strings environment;
    struct filter filter; /* for a guest's commands */

    struct client *clients;
    size_t client_count;
    int64_t accept_at; /* accepting has failed, and is tried again then */
    uint32_t last_command;
    uint64_t commands, running;
    bool empty;   /* init has said that it has no process */
    bool resting; /* the same, but for a lasting shell, which should be waiting for its next call */
    int64_t began, last_used;
    struct live_log log;
    struct live_refresh refresh;
    struct client *terminal_user; /* see terminal.c; or NULL */

    /* inspect.c */
    int64_t next_inspection, last_kill_at;
    uint64_t memory_bytes, memory_at_last_kill, memory_kills;
    bool throttled;

    /* workers.c */
    pid_t workers[MOST_WORKERS], checkpointer; /* 0 where there is none */
    bool copies[MOST_WORKERS];                 /* that worker answers a LIVE_COPY */
    int64_t unsaved_since, checkpoint_at;
    int64_t checkpoint_began, checkpoint_took;

    struct live_end end;
    int64_t kill_at, leave_at; /* once it is ending */
    enum live_end_reason postponed;
    int64_t postponed_until;
};

static inline bool monitor_has_guest(const struct monitor *monitor)
{
    return monitor->jail->command_channel != &monitor->jail->channel;
}

/* monitor.c: begins to end the sandbox, unless it is ending already. */
void monitor_end(struct monitor *monitor, enum live_end_reason reason);
void monitor_fail(struct monitor *monitor, const char *why);
/* Whether a message can be sent now without waiting, and several more after it. */
bool channel_has_room(int channel);

/* clients.c */
void clients_accept(struct monitor *monitor);
/* Serves a client that asked for the end during an earlier one, which has failed. */
void clients_resume_end(struct monitor *monitor);
/* Takes one message from it. */
void client_read(struct monitor *monitor, struct client *client);
/* Frees those of which nothing is left, or with `all` every one. */
void clients_release(struct monitor *monitor, bool all);

/* commands.c */
/* Takes an ORDER_EXEC, and passes it on to init. */
void command_send(struct monitor *monitor, struct client *client, struct message *order,
                  int *handles);
/* Passes on any later order. */
void command_order(const struct monitor *monitor, const struct client *client,
                   struct message *order);
bool commands_are_interactive(const struct monitor *monitor);
/* Enforces its timeout. Returns when it next needs attention. */
int64_t command_advance(struct monitor *monitor, struct client *client);

/* terminal.c */
/* Chooses the terminal for an order that needs one. */
bool terminal_choose(struct monitor *monitor, struct client *client, struct message *order,
                     int *handles, struct error *error);
/* Puts in `handles` what the client needs to relay it. `sent` has come with REPORT_STARTED. */
void terminal_hand_out(const struct monitor *monitor, const struct client *client, const int *sent,
                       int *handles);
/* The engine's terminal if nobody else reads it, or -1. */
int terminal_unattended(const struct monitor *monitor);

/* reports.c */
/* Takes one message from the init that runs the commands. */
void reports_receive(struct monitor *monitor);
/* Completes the command's result, and sends it to a client that waits for it. */
void reports_finish(struct monitor *monitor, struct client *client, struct message *finished);

/* inspect.c */
/* A command has started. */
void inspect_soon(struct monitor *monitor);
/* Enforces the limits if that is due, and returns when it next is. */
int64_t inspect_limits(struct monitor *monitor);
void counters_read(struct monitor *monitor, struct counters *counters, struct arena *arena);
/* Adds to the client's result and `limits_hit` what has happened since its command was sent. */
void counters_attribute(struct monitor *monitor, struct client *client,
                        const struct message *finished);

/* workers.c */
/* Returns 0 in the worker, and -1 if there is none. `kept` is the one client that it may answer. */
pid_t worker_fork(struct monitor *monitor, pid_t *slot, const struct client *kept);
/* Hands a queued client to a worker, if there is room for one. */
void worker_answer(struct monitor *monitor, struct client *client);
/* Calls the hook `ended`, unless the command's end is recorded already. */
void worker_record_end(struct monitor *monitor, struct client *client);
/* Something may have changed the files. */
void workers_note_change(struct monitor *monitor);
/* Starts a checkpoint if that is due, and returns when one next is. */
int64_t workers_advance(struct monitor *monitor);
void workers_reap(struct monitor *monitor);
bool workers_are_busy(const struct monitor *monitor);
void workers_kill(struct monitor *monitor);
