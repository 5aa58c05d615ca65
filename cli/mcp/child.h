/* A bx command that the server runs, and waits for in its poll loop. */
#pragma once

#include "cli/mcp/output.h"

#include <poll.h>
#include <sys/types.h>

enum { CHILD_WAITS = 3 };

/* Fill in `input`, `out` and, if the call has one, `trace_parent`. */
struct child {
    const char *input, *trace_parent;
    size_t input_length;
    struct output out;
    /* Its standard error. A child that prints a JSON result shares the server's instead. */
    struct output err;

    pid_t pid; /* 0 unless it is running */
    int process, pipes[2];
    int64_t kill_at;
    int exit_code; /* as a shell reports it */
};

/* Forks a child that has no terminal on which to ask for approval, has none of the client's
 * streams, and gets SIGTERM when the server dies. */
pid_t child_fork(int input, int output, int errors);
/* Runs bx with these arguments. */
bool child_start(struct child *child, const struct strings *argv, struct error *error);
/* Sends SIGTERM, once. `child_poll` sends SIGKILL if that has not ended it after two seconds. */
void child_terminate(struct child *child);
/* Fills in CHILD_WAITS entries, and lowers `*deadline` to when `child_poll` is next needed. */
void child_watch(const struct child *child, struct pollfd *waits, int64_t *deadline);
/* Reads what has arrived. Returns true when the child has ended, and its output is complete. */
bool child_poll(struct child *child, const struct pollfd *waits);
/* What a child that has failed said about it. */
const char *child_complaint(const struct child *child);
