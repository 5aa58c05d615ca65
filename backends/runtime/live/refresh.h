/* The monitor's side of following the host: decides when a refresh is needed, and holds commands
 * back until it is done. refresh/refresh.h has the refresh itself. */
#pragma once

#include "backends/runtime/refresh/watch.h"

/* While commands run, refreshes take at most a tenth of a core, after a burst of this length. */
#define BURST (500 * MILLISECOND)
enum { PAUSE_FACTOR = 10 };

struct monitor;
struct client;

struct live_refresh {
    struct views views;
    struct watch watch;
    struct refresh_state state; /* from the last refresh */
    struct plan plan;           /* the sandbox's, with the masks of that state */

    pid_t worker, walker; /* 0 where there is none */
    int answer;           /* the file in which the worker leaves its state */
    bool is_for_command, is_repeat;
    int64_t began, give_up_at;
    uint64_t wanted, started, done; /* the numbers of refreshes for commands */
    /* The refreshes so far have used their share of a core until then. Those for commands have a
     * share of their own, so that they never delay the hiding of a secret. */
    int64_t paid_until, follow_paid_until;
    bool awaits_empty; /* the processes have been killed, and are not all gone */

    /* follow.c */
    pid_t follower;
    int follower_answer;
    /* What was running at the last refresh for a command. */
    enum activity { ACTIVITY_NONE, ACTIVITY_PROCESSES, ACTIVITY_COMMANDS } followed_during;
    bool follows_all; /* not every change is known, or the last follower has not succeeded */

    struct arena notice_arena;
    struct result untold; /* notices for the next command */
};

bool refresh_open(struct monitor *monitor, struct error *error);
void refresh_close(struct monitor *monitor);
/* Whether the client's command or copy may go ahead. If not, it is asked again later. */
bool refresh_admits(struct monitor *monitor, struct client *client);
/* Whether refresh_admits has said no to it, and would again. */
bool refresh_holds(const struct monitor *monitor, const struct client *client);
/* Why the masks may be incomplete, or NULL. */
const struct error *refresh_failure(const struct monitor *monitor);
/* For an admitted command: gives it the notices, and fails if the masks are incomplete. */
bool refresh_check(struct monitor *monitor, struct client *client, struct error *error);
/* Leaves a notice for the next command. */
void refresh_tell_next(struct monitor *monitor, const char *what, const char *hint);
/* What to poll for reading, or -1. */
int refresh_descriptor(const struct monitor *monitor);
void refresh_read(struct monitor *monitor);
/* Starts what is due, and returns when something next is. */
int64_t refresh_advance(struct monitor *monitor);
void refresh_reap(struct monitor *monitor);

/* walker.c */
/* Does nothing if the trees are watched already, or cannot be. */
void walker_start(struct monitor *monitor);
void walker_reap(struct monitor *monitor);

/* follow.c: calls the hook `follow` in a worker, after a refresh for a command. */
/* Whether a command or a process has ended that may have kept a file from following. */
bool follow_is_due(const struct monitor *monitor);
/* Counts the time of a refresh for a command, or of a follower. */
void follow_charge(struct live_refresh *refresh, int64_t cost_us);
/* Returns false if there is nothing to wait for. */
bool follow_start(struct monitor *monitor);
/* Returns whether that worker has ended. `*has_uncovered` calls for another refresh. */
bool follow_reap(struct monitor *monitor, bool *has_uncovered);
