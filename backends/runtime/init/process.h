/* A program to execute, as the supervisor sends it to an init, and the last steps before the exec.
 * The jail and a guest share these. */
#pragma once

#include "backends/runtime/protocol.h"
#include "backends/runtime/seccomp/filter.h"

#include <signal.h>
#include <sys/resource.h>

/* The descriptor that a link to the terminal leads to; see EXEC_KEEP_TERMINAL. */
enum { GUEST_TERMINAL = 200 };

struct process {
    struct process_settings {
        mode_t umask;
        sigset_t blocked, ignored; /* a child of bx's inherits `ignored`, and so needs none */
        size_t path_skip;          /* the program is not in the first so many bytes of PATH */
    } settings;
    const char *cwd;
    struct strings argv, environment;
    struct filter filter; /* for a guest to load; the jail has its own */
};

/* process.c: the sender's side. */
/* Takes over bx's umask, and the signals that it was started with blocked. */
void process_inherit(struct process *process, const sigset_t *caller_mask);
/* Takes over the signals that bx ignores, for a process that is no child of bx's. */
void process_inherit_ignored(struct process *process);
/* Sends `order` as an ORDER_EXEC, with the streams in `handles`. That the peer has gone is no
 * failure here: the next receive says why. */
bool process_send(struct process *process, int channel, struct message *order, int *handles,
                  struct arena *arena, struct error *error);
/* `bytes` are as pack_parse wants them. */
bool process_parse(struct process *process, const char *bytes, size_t size, struct arena *arena,
                   struct error *error);
/* Reads the process that has come with an ORDER_EXEC. */
bool process_read(struct process *process, const struct message *order, const int *handles,
                  struct arena *arena, struct error *error);
/* The REPORT_FINISHED for a process that has ended with this wait status. */
struct message process_finished(int status, const struct rusage *used);

/* process_exec.c: in the process that is about to exec. */
/* Puts the streams of an ORDER_EXEC on descriptors 0 to 2, which must be in use. */
bool process_connect_streams(const struct message *order, const int *handles, struct error *error);
/* Sets the umask and enters the working directory. */
bool process_enter(const struct process *process, struct error *error);
bool process_restore_signals(const struct process *process, struct error *error);
/* Returns the errno of a failed exec. */
int process_exec(const struct process *process, struct arena *arena);
/* Sets the outcome's status and error for an exec that has failed with the errno `number`. */
void process_explain(const struct process *process, int number, struct result *outcome);
/* Sets `path_skip` by looking in `root`. A guest pays a hundred times as much for each look. */
void process_skip_in_path(struct process *process, int root);
