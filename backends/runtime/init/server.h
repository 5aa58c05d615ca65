/* An init's work in a live sandbox: it runs any number of commands at once, and leaves alone what
 * they start in the background. reaper.h is its counterpart for a sandbox with one command.
 *
 *     init --- standby                    confined already, and waiting for the next command
 *      |------ command                    without a terminal
 *      |------ session leader --- command with a terminal of its own; see session.c
 *      '------ shell                      the lasting one; see shell.c
 *
 * Every order and report names its command by number. A command can stop or kill every process here
 * but init, so init never waits for one. */
#pragma once

#include "backends/runtime/init/process.h"
#include "backends/runtime/seccomp/notifier.h"

struct served;

struct server {
    int channel;
    /* Forks a process that confines itself, and then calls standby_serve with its end of `*link`.
     * Returns its process id, or -1. */
    pid_t (*fork_standby)(void *context, int *link, struct error *error);
    void *context;
    struct notifier notifier; /* for a standby process that sends one; `fd` is not used */
    bool own_pipes;           /* see guest_settings */
    int terminal;             /* the engine's, which is init's controlling one; or -1 */
    bool links_terminal;      /* see `terminal_link` in guest_settings */
    bool syncs;               /* the host sees the files only once they are flushed */

    /* The server's own. */
    pid_t standby; /* or 0 */
    int standby_link;
    int64_t standby_due;     /* when to fork the next */
    struct served *commands; /* the oldest first */
    uint32_t last_command;
    enum { IDLE_NOT, IDLE_WITH_SHELL, IDLE_EMPTY } idle; /* what it has reported */
    struct served *shell;                                /* or NULL */
    int shell_socket[2];
    bool had_shell;
};

/* All signals must be blocked. Returns when the supervisor is gone. */
void server_serve_commands(struct server *server);

/* standby.c: the rest of a standby process's life. It waits for an ORDER_EXEC, and execs. If
 * `load_filter` is given, it is called last before that, and may send on the link. */
_Noreturn void standby_serve(int link,
                             bool (*load_filter)(const void *context, const struct process *process,
                                                 int link, struct error *error),
                             const void *context);
