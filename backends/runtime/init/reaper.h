/* An init's work in a sandbox with one command: it reaps, passes on signals and answers seccomp. At
 * the end it kills what is left, and reports the command's wait status. */
#pragma once

#include "backends/runtime/protocol.h"
#include "backends/runtime/seccomp/notifier.h"

struct reaper {
    struct arena *arena;
    int channel;
    pid_t command;
    struct notifier notifier;
    uint64_t timeout_ms;
    bool background;       /* see EXEC_BACKGROUND */
    int terminal;          /* in a guest: the command's, or -1 */
    bool reports_jobs;     /* nobody else can see which job has that terminal */
    int input;             /* in a guest: a file whose final offset is to be reported, or -1 */
    struct result outcome; /* collects the denials */
};

/* SIGCHLD must be blocked. Returns true, with the report to send, when no other process is left.
 * Returns false if the supervisor is gone, or has let the deadline pass. */
bool reaper_run(struct reaper *reaper, struct message *finished);
