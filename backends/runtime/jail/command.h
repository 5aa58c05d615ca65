/* The command's own process, from fork to exec.
 *
 * It is forked before the root is built, and confines itself on another core meanwhile: a network
 * namespace and a seccomp filter cost about as much as all the mounts.
 *
 *     init                          command
 *     fork  ----------------------> network, cgroups, identity, filter
 *     mounts
 *     command_await  <------------- REPORT_READY, with the network and the listener
 *     pivot
 *     command_release  -----------> directory, signal mask, exec */
#pragma once

#include "backends/runtime/jail/jail.h"

struct command {
    const struct jail *jail;
    int terminal; /* its controlling terminal, or -1 */
    pid_t pid;
    int link;     /* the channel between the two */
    int notifier; /* for the calls that its filter refuses */
};

/* The command inherits init's standard streams and umask as they are now. */
bool command_fork(struct command *command, struct error *error);
/* Waits until it is confined, and follows it into its network. */
bool command_await(struct command *command, struct error *error);
/* Returns once the program runs. On failure the outcome's status and error say why. */
bool command_release(struct command *command, struct result *outcome);

/* confine.c: the forked process's side. */
_Noreturn void confine_and_exec(struct command *command);
