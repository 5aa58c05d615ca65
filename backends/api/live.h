/* A live sandbox outlasts its creator's command line, and runs commands for other processes.
 *
 *     bx exec ---.  socket
 *     bx exec ------------- monitor --- init --- commands        or: init --- engine --- guest
 *     bx cp -----'           '--- worker
 *
 * The monitor is the process that has called sandbox_create. It passes each command on to init, and
 * enforces the limits. A command's streams are its client's own pipes, so their bytes do not pass
 * through the monitor. The monitor never blocks: whatever reads the sandbox's files or may wait
 * happens in a worker, a child that it forks for one job.
 *
 * A client's first message is a request, as text. Requests are understood by every version of bx.
 * What follows LIVE_EXEC and LIVE_LOG is understood only by the same build. */
#pragma once

#include "backends/api/sandbox.h"
#include "backends/api/sandbox_fs.h"

#define LIVE_EXEC "exec"
#define LIVE_LOG "log"
#define LIVE_COPY "copy" /* goes to the hook `answer`, which may change the files */
#define LIVE_STOP "stop"
#define LIVE_DISCARD "discard" /* stop, and keep no changes */
#define LIVE_STATUS "status"   /* goes to the hook `answer`, and does not count as use */

enum { LIVE_LONGEST_REQUEST = 32 };

/* What a worker knows of the sandbox, as it was when the worker was forked. Commands may be
 * changing the files meanwhile. */
struct live_view {
    const struct sandbox_fs *fs;
    uint64_t commands, running; /* how many it has been sent, and how many have not ended */
    uint64_t memory_bytes, disk_bytes;
    int64_t idle_us;   /* since the last command ended; 0 while one runs */
    bool empty;        /* no command has left a process */
    int caching_guest; /* for live_note_copy; or -1 */
    /* Why files that are to be hidden may not be, or NULL. */
    const struct error *unprotected;
};

/* A worker has put files in this directory, a path inside. It calls this before it answers, and
 * later commands then see them. */
void live_note_copy(const struct live_view *view, const char *directory);

/* A command, or a worker that answers a request. */
struct live_job {
    uint64_t key;        /* no other job has it meanwhile */
    const char *request; /* LIVE_EXEC for a command */
    bool alone;          /* no earlier command has left a process */
};

/* The host has changed files of which the sandbox shows copies of its own. */
struct live_follow {
    const struct strings *paths; /* on the host; NULL if any may have changed */
    bool holds_files;            /* an engine keeps files open that no command has open */
    bool has_uncovered; /* the answer: an upper directory has been changed behind its overlay */
};

/* Each is called in a worker, except for the first three. */
struct live_hooks {
    /* The monitor itself calls these, so they must not wait. A command sees what the host had when
     * its job began, unless it is then sent with `sees_old_files`. A job that has never begun may
     * end. `job_ends` returns whether the files should be saved before its caller goes on. */
    void (*job_begins)(struct live_hooks *hooks, const struct live_job *job);
    void (*job_is_sent)(struct live_hooks *hooks, uint64_t key, bool detached, bool sees_old_files);
    bool (*job_ends)(struct live_hooks *hooks, uint64_t key);
    /* Answers a request that the monitor does not know. `client` blocks. */
    void (*answer)(struct live_hooks *hooks, const struct live_view *view, const char *request,
                   int client);
    /* Files may have changed. There is one such call at a time. It may be NULL. */
    void (*checkpoint)(struct live_hooks *hooks, const struct live_view *view);
    /* Brings those copies up to date that hold no work of the sandbox's. Commands wait for it. It
     * may be NULL. */
    bool (*follow)(struct live_hooks *hooks, const struct live_view *view,
                   struct live_follow *follow, struct error *error);
    /* A command has ended, and its client has not called live_confirm_end and never will. It may
     * have been killed just before that. */
    void (*ended)(struct live_hooks *hooks, const char *id, const char *const *argv,
                  const struct result *result);
};

struct monitor_options {
    int listener;
    int owner; /* the sandbox ends once this can be read; -1 for none */
    struct live_hooks *hooks;
};

/* Why monitor_run has returned. */
struct live_end {
    enum live_end_reason {
        END_NONE,
        END_STOP,
        END_DISCARD,
        END_SIGNAL,
        END_IDLE,
        END_TTL,
        END_OWNER,
        END_FAILURE, /* it can run no further command, and `error` says why */
    } reason;
    int client; /* who has asked for it, and waits for an answer; or -1. The caller closes it. */
    struct error error;
};

struct monitor;

/* For a sandbox that was created with hooks and without `only_command`. Returns once it can run a
 * command, or NULL. Either way the result describes the sandbox. */
struct monitor *monitor_open(struct sandbox *sandbox, const struct monitor_options *options,
                             struct result *result);
/* Serves clients until the sandbox is to end, and then ends its processes and the workers. The
 * files are still there, and after any reason but END_FAILURE it can be called again. */
struct live_end monitor_run(struct monitor *monitor);
/* The sandbox could not end. If a client had not asked for that end, it comes again in a while. */
void monitor_postpone_end(struct monitor *monitor, int64_t delay_us);
const struct sandbox_fs *monitor_fs(const struct monitor *monitor);
struct live_view monitor_view(struct monitor *monitor);
/* sandbox_destroy follows this. */
void monitor_close(struct monitor *monitor);

/* The clients' side. `connection` leads to a monitor, and the request has been sent on it. */

struct live_call {
    const char *id; /* see text_unique_id */
    const struct command *command;
    uint64_t timeout_ms, output_bytes;
};

/* Runs the command, with all that sandbox_exec and sandbox_wait do. For a detached one it returns
 * once that has started, with the status of a success. */
void live_exec(int connection, const struct live_call *call, struct arena *arena,
               struct result *result);
/* Says that the command's end is on record, so that the hook `ended` is not called for it. */
void live_confirm_end(int connection);
/* Writes the log to `out`: the last output of detached commands and of what commands have left
 * running. With `follow`, it goes on while any of them may write more. `*dropped` counts the bytes
 * that the log no longer had. */
bool live_copy_log(int connection, int out, bool follow, uint64_t *dropped, struct error *error);
