/* The result of a run. Backends fill it in, and the command line reports it. */
#pragma once

#include "backends/base/error.h"
#include "backends/base/text.h"

#include <stdint.h>

enum status {
    STATUS_ERROR,
    STATUS_EXITED,
    STATUS_SIGNALED,
    STATUS_TIMEOUT,
    STATUS_MEMORY_LIMIT,
    STATUS_NOT_EXECUTABLE,
    STATUS_NOT_FOUND,
    STATUS_DENIED,
};

enum limit_kind { LIMIT_MEMORY, LIMIT_CPU, LIMIT_PIDS, LIMIT_DISK, LIMIT_TIMEOUT, LIMIT_COUNT };

struct limit {
    uint64_t value;          /* in the policy's unit */
    const char *enforced_by; /* NULL where there is no limit */
    bool hard;               /* the kernel enforces it, so it cannot be overshot */
};

struct denial {
    const char *kind, *what, *hint;
    uint64_t count;
    bool routine;       /* programs try this and carry on, so it does not explain a failure */
    const char *reason; /* only for a denial by the network */
};

/* What bx has withheld or changed without refusing anything. */
struct notice {
    const char *kind, *what, *hint;
};

#define NOTICE_NOT_KEPT "not_kept"
#define NOTICE_COVERED "covered"
#define NOTICE_BRANCH "branch"
#define NOTICE_NEW_SHELL "new_shell"
#define NOTICE_LIFETIME "lifetime"
#define NOTICE_HOST_CHANGE "host_change"

/* The traffic between the sandbox and one host. */
struct traffic {
    const char *host;
    uint64_t connections, sent, received;
    const char *failure; /* why it last could not be reached, or NULL */
};

/* One captured stream. */
struct captured {
    const char *bytes;
    size_t length;
    uint64_t total; /* what the command wrote; more than `length` if it was truncated */
    size_t cut_at;  /* where in `bytes` the head ends and the tail begins */
};

enum { MOST_LAPS = 12 };

struct result {
    enum status status;
    int code;              /* the command's own exit status */
    int signal;            /* the signal that ended the command, or 0 */
    bool forwarded_signal; /* bx received a signal and passed it on */
    bool unattended;       /* it goes on in a live sandbox, whose monitor will learn of its end */
    bool wants_save;       /* in a live sandbox: the answer of the hook `job_ends` */
    /* If a keyboard interrupt ended the command, who must still be sent it: bx itself, or its whole
     * process group. */
    enum { INTERRUPT_NOBODY, INTERRUPT_SELF, INTERRUPT_GROUP } interrupt;
    const char *trap;   /* why a WebAssembly module was stopped, with SIGABRT */
    struct error error; /* why, for every status but exited and signaled */

    const char *backend, *accelerator;
    bool landlock, warm;
    int level; /* 0 to 3, or -1 before the grants are known */
    const char *workspace, *workspace_mode;
    struct captured out, err;
    int64_t elapsed_us, cpu_us;
    uint64_t peak_memory_bytes, discarded_changes;
    uint64_t ended_processes; /* left running by the command */
    struct limit limits[LIMIT_COUNT];
    struct {
        VECTOR_OF(struct denial);
    } denials;
    struct {
        VECTOR_OF(struct notice);
    } notices;
    struct {
        VECTOR_OF(struct traffic);
    } traffic;

    int64_t lap_began;
    struct lap {
        const char *name;
        int64_t us;
    } laps[MOST_LAPS];
};

const char *status_name(enum status status);
const char *limit_name(enum limit_kind limit);
/* The status that bx itself exits with. */
int result_exit_code(const struct result *result);
/* Adds the time since the previous call to the lap called `name`. --timings shows the laps. */
void result_lap(struct result *result, const char *name);
/* Records a denial, or counts it again. A sandbox cannot make the list grow without bound. */
void result_deny(struct result *result, struct arena *arena, struct denial denial);
/* Records a notice, unless there are a hundred of its kind already. */
void result_notice(struct result *result, struct arena *arena, struct notice notice);
/* Records that a limit was hit. The memory limit and the timeout also end the run, and set its
 * status. */
void result_hit_limit(struct result *result, struct arena *arena, enum limit_kind limit);
/* Describes a limit that was hit in one line, with the flag that raises it. */
void result_explain_limit(const struct result *result, enum limit_kind limit, struct error *line);
/* `own` is the result of a job that bx ran for itself on behalf of a run. If a signal to bx ended
 * that job, this marks the run as ended by the same signal and returns true. */
bool result_take_interruption(struct result *result, const struct result *own);
