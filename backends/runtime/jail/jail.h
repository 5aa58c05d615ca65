/* The jail: the namespaces, mounts and cgroups that every backend runs in.
 *
 *     bx                       the supervisor: makes the cgroups, relays streams, enforces limits
 *      |  channel              orders go down; descriptors, denials and the outcome come up
 *      '- init                 pid 1 of the new namespaces: builds the root, reaps, answers seccomp
 *          '- command          joins the cgroups, drops all privileges, loads the filter, execs
 *
 * The command's streams are pipes or a terminal of its own, whose other ends bx holds. When init
 * ends for any reason, bx's death among them, the kernel kills everything in its pid namespace.
 *
 * A backend calls these in order, and may add its engine's files to `root` before jail_launch:
 *
 *     jail_init, jail_open, jail_launch, jail_exec, jail_wait, jail_destroy
 *
 * In a live sandbox, runtime/live takes the place of jail_exec and jail_wait.
 * A function that fails leaves the reason in `result`. */
#pragma once

#include "backends/api/sandbox.h"
#include "backends/api/sandbox_fs.h"
#include "backends/runtime/init/process.h"
#include "backends/runtime/limits/limits.h"
#include "backends/runtime/mount/rootfs.h"
#include "backends/runtime/network/egress.h"
#include "backends/runtime/stdio/engine_log.h"
#include "backends/runtime/stdio/streams.h"

enum phase {
    PHASE_NONE,     /* there is no command */
    PHASE_STARTING, /* it has been sent, and is not running yet */
    PHASE_RUNNING,
    PHASE_HALTING,  /* a guest has reported its end, and the engine is being killed */
    PHASE_DRAINING, /* it has ended, and the rest of its output is being passed on */
};

/* What belongs to one command. */
struct execution {
    const struct command *command;
    enum phase phase;
    struct streams streams;
    int input_file; /* standard input opened again, if it is a regular file; otherwise -1 */

    int64_t started_at, deadline, give_up_at, next_inspection;
    int64_t progress_shown; /* in whole seconds */
    uint64_t last_tasks;    /* the number of processes when the command ended */
    bool exec_failed;       /* the result says why, and the wait status is not the command's */
    bool timed_out, throttled;
    bool suspending;  /* bx was told to stop, and will once the command has */
    bool interrupted; /* the terminal has sent bx a Ctrl-C */
};

struct jail {
    /* From jail_init. */
    struct arena *arena;
    const struct plan *plan;
    const struct sandbox_options *options;
    const struct egress *egress; /* or NULL */
    int cancel;                  /* jail_await gives up once this can be read; -1 for never */

    /* Decided before init starts. Init gets a copy of these by forking. */
    struct engine engine;
    struct identity identity;
    struct host_mounts host;
    struct rootfs_spec root;
    struct filter filter; /* of the process that init starts */
    int landlock;         /* the version to use, or 0 */
    bool has_terminal;
    struct limits limits;
    sigset_t caller_mask; /* the signals that bx was started with blocked */

    /* The supervisor's view of the running jail. */
    int signals;
    pid_t init;           /* 0 if it is another process's child; then there is a HANDLE_INIT */
    int channel, guest;   /* to the jail's init, and to a guest's or -1 */
    int *command_channel; /* whichever of those two starts commands */
    int handles[HANDLE_COUNT];
    struct engine_log log;
    struct mount_report mounts; /* of a live sandbox */
    struct sandbox_fs fs;       /* its descriptors are open only if there are hooks */
    uint64_t disk_reported;     /* the use of the disk that a guest was last told */
    bool built;                 /* the root is mounted, and `handles` are there */
    bool copied;                /* the workspace is a copy rather than an overlay */
    bool hooks_ran;             /* `before` has succeeded, so `after` is owed */
    bool used;                  /* a command has been waited for */
    bool emptied;               /* init has reported that it is the last process */
    bool ended;                 /* it can run no further command */

    struct execution current;
};

/* create.c */
/* Makes `jail` safe to destroy. */
void jail_init(struct jail *jail, const struct plan *plan, const struct sandbox_options *options,
               const struct egress *egress);
/* Blocks signals, and makes every decision that needs no cgroup and no process. */
bool jail_open(struct jail *jail, const struct engine *engine, struct result *result);
/* Makes the cgroups and starts init. If there are hooks, it also waits until they have run. */
bool jail_launch(struct jail *jail, struct result *result);
/* The part of jail_launch that follows the choice of cgroups and cores. */
bool jail_complete_limits(struct jail *jail, struct result *result);
/* Returns "cow" or the like, or NULL if there is no workspace. */
const char *jail_workspace_mode(const struct jail *jail);
/* Fills in the fields of a result that describe the jail rather than a command. */
void jail_describe(const struct jail *jail, struct result *result);

/* boot.c: waiting before there is a command. A signal or a failure there ends the jail. */
/* Returns true once `fd` can be read. After `deadline`, it fails with the message `if_late`. */
bool jail_await(struct jail *jail, int fd, int64_t deadline, const char *if_late,
                struct result *result);
/* Waits until init has built the root, unless that is known already. */
bool jail_await_built(struct jail *jail, struct result *result);
/* Takes note of a root whose descriptors are in `handles`, and runs the hook `before`. */
bool jail_take_built(struct jail *jail, const struct message *ready, struct result *result);
/* Starts an engine that stays for the life of the jail. Its output goes to `log`. */
bool jail_start_engine(struct jail *jail, struct process *engine, struct result *result);
const char *jail_too_slow(const struct jail *jail);

/* exec.c: jail_exec is the other three in a row. */
bool jail_exec(struct jail *jail, const struct command *command, struct result *result);
bool jail_open_streams(struct jail *jail, const struct command *command, struct result *result);
/* Makes the three streams that are pipes the command's own. */
bool jail_give_pipes(const struct jail *jail, const enum stream_kind *kinds, const int *pipes,
                     struct error *error);
/* The plan's environment, with the network's variables. */
struct strings jail_environment(const struct jail *jail);
/* Returns the process that the current command is, for a backend to add to or to wrap. */
struct process jail_command_process(const struct jail *jail);
/* Returns the ORDER_EXEC for the current command, and puts its streams in `handles`. */
struct message jail_exec_order(const struct jail *jail, int flags, int *handles);
/* Sends it with its streams over `command_channel`. `flags` are exec_flags. */
bool jail_send_process(struct jail *jail, struct process *process, int flags,
                       struct result *result);
/* Makes `execution` safe to close. */
void execution_init(struct execution *execution, struct arena *arena);
/* Restores the terminal, and puts the captured output in the result. */
void execution_close(struct execution *execution, struct result *result);

/* reports.c */
/* Sends an order to the init that the command runs under, or to the jail's if that must obey it. */
void jail_order(const struct jail *jail, enum message_type order, int signal_number);
/* Sets the result's error from a REPORT_FAILED. */
void reports_take_error(const struct message *failure, struct result *result);
/* For a message that channel_receive has refused. Returns false. */
bool reports_fail_malformed(struct error *error);
/* Sets the result's status from a REPORT_FINISHED. */
void reports_take_outcome(struct execution *current, const struct message *finished,
                          struct result *result);
/* Takes one message from the jail's init. Returns false if the jail has failed. */
bool reports_receive_from_init(struct jail *jail, struct result *result);

/* not_found.c: adds a remedy to the error of a command that the sandbox does not have. */
void advise_on_missing_command(const struct plan *plan, const char *program, struct error *error);

/* wait.c */
void jail_wait(struct jail *jail, struct result *result);
/* Tells a guest how much of its memory the files take, if it needs that and it has changed. */
void jail_report_disk_usage(struct jail *jail, uint64_t used);
/* Adds the limits that were hit to the result. */
void jail_conclude(struct jail *jail, struct result *result);

/* destroy.c: afterwards the jail is as jail_init left it, and can be opened again. */
void jail_destroy(struct jail *jail, struct result *result);
bool jail_kill_init(const struct jail *jail);

/* signals.c */
bool signals_open(struct jail *jail, struct error *error);
/* Drops the signals that are still pending, and unblocks all. */
void signals_close(struct jail *jail);
/* Unblocks them without dropping any, so that a pending one acts on bx. */
void signals_release(struct jail *jail);
/* Takes one pending signal. Without a running command, one that asks bx to end ends the jail. */
void signals_handle(struct jail *jail, struct result *result);
/* The command has been stopped by `signal_number`. */
void signals_command_stopped(struct jail *jail, int signal_number);
