/* Init's work while the command runs: reaps, passes on signals, answers seccomp, and at the end
 * clears the sandbox and reports the true wait status. */
#pragma once

#include "backends/jail/seccomp/listener.h"

struct reaper {
    struct arena *arena;
    int channel;
    pid_t command;
    struct listener listener;
    uint64_t timeout_ms;
    struct result outcome; /* collects the denials */
};

/* SIGCHLD must be blocked. Returns when no other process is left, or the supervisor is gone. */
void reaper_run(struct reaper *reaper);
