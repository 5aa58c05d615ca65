/* The life cycle of a sandbox, which is the same on every backend:
 *
 *     sandbox_create -> sandbox_exec -> sandbox_wait -> sandbox_destroy
 *
 * With one command, what that leaves running is ended before sandbox_wait returns. In a live
 * sandbox, other processes take the middle two steps, any number of times; see live.h. A function
 * that fails leaves the reason in `result`, whose
 * status the caller has set to STATUS_ERROR. From create to destroy, bx's signals are blocked, and
 * sandbox_wait passes them on to the command. */
#pragma once

#include "backends/api/plan.h"
#include "backends/api/result.h"

struct command {
    const char *const *argv;
    bool stream;          /* pass its output on as it comes */
    bool capture;         /* keep its output in the result */
    bool no_input;        /* leave the caller's standard input alone */
    const char *progress; /* text to show on the terminal if it takes long, or NULL */

    /* In a live sandbox. */
    const char *cwd;            /* relative to the sandbox's own, or NULL */
    struct strings environment; /* NAME=VALUE, on top of the sandbox's own */
    bool in_shell; /* `argv` is a text for the lasting shell, and then words for the log */
    bool detached; /* it is not waited for, and its output goes to the log */
};

struct sandbox_options {
    const char *id; /* see text_unique_id */
    /* The one command that the sandbox is for, or NULL for a live one. A sandbox for one
     * command can come from a pool, and keeps nothing that starting another would need. */
    const struct command *only_command;
    struct run_hooks *hooks; /* see sandbox_fs.h; or NULL */
    bool count_changes;      /* fill in the result's `discarded_changes` */
    /* bx's own command line, which init wipes from its memory so that /proc does not show it. */
    char **launcher_argv;
};

struct sandbox;

/* Fails if bx itself is running in a sandbox. */
bool sandbox_may_start(struct error *error);

/* Returns NULL on failure. Otherwise the sandbox is being built, and whatever goes wrong with that
 * is reported by the first sandbox_wait. `plan` and `options` must outlive it. */
struct sandbox *sandbox_create(const struct plan *plan, const struct sandbox_options *options,
                               struct result *result);
/* Connects the command to bx's standard streams, and starts it as soon as the sandbox is ready. */
bool sandbox_exec(struct sandbox *sandbox, const struct command *command, struct result *result);
/* Relays streams and signals, and enforces the limits, until the command has ended. */
void sandbox_wait(struct sandbox *sandbox, struct result *result);
/* Removes everything, and adds the network's traffic and the workspace's changes to `result`. */
void sandbox_destroy(struct sandbox *sandbox, struct result *result);

/* Goes through all four steps for `options->only_command`. */
void sandbox_run(const struct plan *plan, const struct sandbox_options *options,
                 struct result *result);
