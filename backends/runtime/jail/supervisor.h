/* bx's side of a run: one loop over the channel, the streams, signals, the walls and the deadline.
 */
#pragma once

#include "backends/api/sandbox_fs.h"
#include "backends/runtime/limits/limits.h"
#include "backends/runtime/protocol.h"
#include "backends/runtime/stdio/streams.h"

struct supervisor {
    const struct job *job;
    struct streams *streams;
    struct limits *limits;
    pid_t init;  /* set by whoever launches it; a parked one has HANDLE_INIT instead */
    int channel; /* likewise */
    const struct engine *engine; /* likewise; NULL without one */
    int guest;                   /* the channel to its guest's init, once that has called */
    int signals;
    sigset_t caller_mask;

    enum {
        PHASE_BUILDING,
        PHASE_BOOTING, /* only with a guest */
        PHASE_RUNNING,
        PHASE_HALTING, /* the guest has reported, and its engine is being killed */
        PHASE_DRAINING,
        PHASE_DONE
    } phase;
    int handles[HANDLE_COUNT];
    struct sandbox_fs fs; /* filled in by whoever launches init, but for its descriptors */
    bool staged;          /* the stagehand has done its part, and the command has been let start */
    bool copied;          /* the workspace is a copy rather than an overlay */
    bool emptied;         /* init has reported that it is the last process */
    uint64_t disk_told;   /* the use of the disk that a virtual machine last heard of */
    uint64_t last_tasks;  /* processes in the sandbox when the command ended */

    int64_t deadline, give_up_at, next_inspection;
    int64_t started_at, progress_shown; /* the latter in whole seconds */
    bool timed_out, throttled;
    bool suspending;  /* bx was told to stop, and will once the command has */
    bool interrupted; /* the terminal sent bx a Ctrl-C */
};

/* Blocks signals. supervisor_close and signals_close must follow even if this fails. */
bool supervisor_open(struct supervisor *supervisor, const struct job *job, struct streams *streams,
                     struct limits *limits, struct error *error);
/* Returns when the command has ended and its output is out. False if the sandbox failed. */
bool supervisor_run(struct supervisor *supervisor, struct result *result);
/* Makes sure that init, and so every process of the sandbox, is gone. */
void supervisor_close(struct supervisor *supervisor);

/* signals.c */
bool signals_open(struct supervisor *supervisor, struct error *error);
/* Forgets the signals that are still waiting, and unblocks them. */
void signals_close(struct supervisor *supervisor);
void signals_handle(struct supervisor *supervisor, struct result *result);
/* The command has been stopped by `signal_number`. */
void signals_command_stopped(struct supervisor *supervisor, int signal_number);

/* reports.c */
/* Sends an order to the init that the command runs under; a SIGKILL for all, to the jail's. */
void supervisor_order(const struct supervisor *supervisor, enum message_type order,
                      int signal_number);
/* Each takes what has arrived. False if the sandbox has failed. */
bool reports_hear_init(struct supervisor *supervisor, struct result *result);
bool reports_hear_guest(struct supervisor *supervisor, struct result *result);
/* For a sandbox whose channels and handles are there already: lets its command start. */
bool reports_take_parked(struct supervisor *supervisor, const struct message *ready,
                         struct result *result);
