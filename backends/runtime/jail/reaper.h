/* Init's work while the command runs: reaps, passes on signals, answers seccomp, and at the end
 * clears the sandbox and reports the true wait status. */
#pragma once

#include "backends/runtime/protocol.h"
#include "backends/runtime/seccomp/notifier.h"

struct reaper {
    struct arena *arena;
    int channel;
    pid_t command;
    struct notifier notifier;
    uint64_t timeout_ms;
    bool awaits_guest; /* the time starts with ORDER_PROCEED, and the terminal's signals go up */
    int terminal;      /* in a guest: the command's, or -1 */
    int input;         /* in a guest: a file whose final offset is to be reported, or -1 */
    struct result outcome; /* collects the denials */
};

/* SIGCHLD must be blocked. Returns true when no other process is left, with the report to send;
 * false if the supervisor is gone or has let the deadline pass. */
bool reaper_run(struct reaper *reaper, struct message *finished);
