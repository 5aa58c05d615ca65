/* The standby process: a child of init that confines itself, and then waits to be told what to
 * exec.
 *
 * The first is forked before the root is built, and confines itself on another core meanwhile: a
 * network namespace and a seccomp filter cost about as much as all the mounts. It creates the
 * namespaces that init cannot, and the later ones of a live sandbox join those.
 *
 *     init                          standby
 *     standby_fork  --------------> network, cgroups, identity, filter
 *     mounts
 *     standby_await  <------------- REPORT_READY, with the namespaces and the seccomp notifier
 *     pivot_root
 *     standby_release  -----------> streams, Landlock, directory, signal mask, exec */
#pragma once

#include "backends/runtime/jail/jail.h"

struct standby {
    const struct jail *jail;
    pid_t pid;
    int link;     /* the channel between the two */
    int notifier; /* on which the calls that its filter refuses arrive */
    /* The first one's, in a live sandbox; otherwise -1. */
    int user_namespace, cgroup_namespace;
};

/* standby.c: init's side. */
bool standby_fork(struct standby *standby, struct error *error);
/* The server's `fork_standby`, with the first standby process as its context. */
pid_t standby_fork_later(void *first, int *link, struct error *error);
/* Waits until it is confined. Init follows the first one into its network namespace. */
bool standby_await(struct standby *standby, struct error *error);
/* Passes an ORDER_EXEC on, and returns once the program runs. On failure the outcome's status and
 * error say why. */
bool standby_release(struct standby *standby, const struct message *order, const int *handles,
                     struct result *outcome);

/* confine.c: the forked process's side. */
_Noreturn void confine_and_exec(struct standby *standby);
_Noreturn void confine_later_and_exec(struct standby *standby);
