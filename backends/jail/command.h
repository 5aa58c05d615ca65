/* The command's own process, from fork to exec. */
#pragma once

#include "backends/jail/jail.h"

struct command {
    const struct jail *jail;
    int terminal; /* its controlling terminal, or -1 */
    mode_t umask;
};

/* Returns once the program runs, with its process id and the seccomp listener. On failure the
 * outcome's status and error say why. */
bool command_start(const struct command *command, pid_t *pid, int *listener,
                   struct result *outcome);
