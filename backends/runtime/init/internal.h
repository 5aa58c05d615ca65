/* What the files of the server share. Private to this directory. */
#pragma once

#include "backends/runtime/init/server.h"
#include "backends/runtime/stdio/tty_reader.h"

#include <poll.h>
#include <sys/resource.h>

/* Copies one stream between a descriptor of the guest's and one of the host's. */
struct stream_copy {
    int from, to; /* -1 once the stream is over */
    char *buffer;
    size_t start, end; /* what is still to be written */
    size_t owed;       /* at most so many more bytes were written before the command ended */
};

/* A command's copies. The first three have the numbers of the streams, but 0 is the keyboard's. */
enum { COPY_KEYS, COPY_SCREEN = 3, COPIES };

/* One command. It stays after its end while what it has left running needs its notifier or its
 * copies. */
struct served {
    struct served *next;
    struct arena arena;
    struct message order;
    int handles[HANDLE_COUNT]; /* of the order, while they are needed */
    enum { SERVED_WAITING, SERVED_RUNNING, SERVED_ENDED, SERVED_REPORTED } state;
    pid_t child;   /* init's: the command, or its session leader */
    pid_t command; /* the same, unless there is such a leader */
    int link, notifier;
    bool started, failed; /* which of the two has been reported */
    bool new_shell;       /* an earlier lasting shell is gone, and this has started another */
    bool interrupted;     /* it has been sent a signal that asks it to end */
    bool stopped, output_noted;
    int64_t next_look; /* at its terminal */
    /* While it is being ended, along with its descendants. Otherwise both are NEVER. */
    int64_t kill_at, give_up_at;
    struct message finished; /* its type is set once its status is known */
    struct result outcome;   /* collects the denials */

    struct stream_copy copies[COPIES];
    int master, slave;    /* of a terminal that init relays, or -1 */
    struct message shown; /* that terminal's state, as last reported */
    struct tty_reader reader;
};

/* served.c */
/* Takes over the handles. */
struct served *served_add(struct server *server, const struct message *order, int *handles);
/* Hands a waiting command to the standby process. */
void served_start(struct server *server, struct served *served);
/* Takes the reports that have arrived on the link. */
void served_read_link(struct server *server, struct served *served);
void served_take_status(struct served *served, int status, const struct rusage *used);
/* Ends the command and its descendants: SIGTERM now, and SIGKILL after the grace period. */
void served_terminate(const struct server *server, struct served *served);
/* Does what is due, and returns when it next has something to do. */
int64_t served_advance(struct server *server, struct served *served);
/* Frees it if nothing of it is left, and returns whether it has. */
bool served_release(struct served *served);
void served_report(const struct server *server, const struct served *served, struct message *report,
                   const int *handles);

/* descendants.c */
/* In the command's process: marks it, and so all its descendants. */
bool descendants_mark(uint32_t command);
/* The mark, as `ulimit -m` takes it. */
uint64_t descendants_mark_in_kib(uint32_t command);
/* Signals the command and its descendants, and returns how many of them are alive. */
size_t descendants_signal(const struct served *served, int signal_number);
/* Counts the processes other than init and `spared`. */
size_t processes_count(pid_t spared);
/* Kills the process with the most memory. */
void processes_kill_largest(pid_t spared);
bool process_is_stopped(pid_t process);

/* stream_copy.c */
/* Takes over both descriptors. */
void copy_open(struct stream_copy *copy, int from, int to, struct arena *arena);
struct pollfd copy_wait(const struct stream_copy *copy);
void copy_move(struct stream_copy *copy);
/* The command has ended: from now on `owed` says whether its output is still on the way. */
void copy_note_end(struct stream_copy *copy);
void copy_close(struct stream_copy *copy);

/* session.c: in a standby process. Gives it a terminal, and returns in a child of it. `sent` gets
 * the handles for REPORT_STARTED. */
bool session_with_terminal(const struct message *order, int *handles, int *sent, int link,
                           struct error *error);

/* terminal.c: a terminal that init relays. */
/* Reports its state if that has changed, or if the supervisor has `asked` about input. */
void terminal_report_state(const struct server *server, struct served *served, bool asked);
/* The group in its foreground, or -1. */
pid_t terminal_foreground(const struct served *served);
void terminal_set_size(const struct served *served, const struct winsize *size);

/* shell.c */
/* Returns whether a command for the lasting shell can start now. Starts the shell if need be. */
bool shell_prepare(struct server *server, struct served *call);
/* The shell's process has ended. */
void shell_take_end(struct server *server);
/* In a standby process: turns `process` into the shell, or into a call to it. */
bool shell_set_up(const struct message *order, int *handles, struct process *process,
                  struct arena *arena, struct error *error);
