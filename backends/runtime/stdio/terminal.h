/* Joins the caller's terminal to the command's own.
 *
 * At first the caller's terminal is left as it is: it edits lines, raises Ctrl-C, and keeps what is
 * typed ahead for the shell. A line is passed on only when the command waits for one. Once the
 * command changes its terminal's modes, as an editor or a REPL does, the caller's goes raw and
 * every key is passed on, until it changes them back. */
#pragma once

#include "backends/runtime/stdio/timed_writer.h"

#include "backends/runtime/protocol.h"
#include "backends/runtime/stdio/tty_reader.h"

#include <poll.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <termios.h>

enum { TERMINAL_LINE = 4096 };

struct terminal {
    struct arena *arena;
    int outer;    /* the caller's, or -1 if no stream is a terminal */
    int keyboard; /* the same for reading; -1 once it has hung up */
    bool is_stdout;
    struct termios initial; /* what the command's terminal starts with */
    struct winsize size;

    int master, slave, proc; /* the sandbox's; only `slave` is owned */
    struct timed_writer screen;

    pid_t first_group; /* the command's own, in the foreground of its terminal */
    bool wants_raw, is_raw, was_raw;
    struct termios saved, raw;
    int restorer; /* closing this ends the process that restores the modes if bx is killed */
    pid_t restorer_pid;

    char keys[TERMINAL_LINE + 1]; /* read, and not yet taken by the command's terminal */
    size_t key_count;
    char echo[2 * TERMINAL_LINE]; /* the second echo of a line, which is not to be shown */
    size_t echo_start, echo_end;
    int queued;        /* how much was waiting at the last look */
    int64_t next_look; /* when to ask again whether the command wants it */
    struct tty_reader reader;
    bool typed_anything, typed_interrupt, typed_suspend;
    bool hung_up; /* the caller's terminal has gone while the command runs */
    int raw_ends; /* how many Ctrl-Ds have been sent in raw mode since then */

    /* In a virtual machine or a live guest, the command's terminal is the guest's, and `master`
     * only leads there. gVisor uses the jail's terminal, but only its guest knows `other_job`. */
    struct {
        bool in_use;
        int channel; /* not owned; -1 until the guest can be asked */
        struct termios modes;
        bool other_job, asked;
        int64_t wanted_until;
    } remote;
};

/* Takes the first of the standard streams marked in `is_terminal` as the caller's terminal. */
bool terminal_open(struct terminal *terminal, const bool *is_terminal, struct error *error);
/* Gives the sandbox's terminal the modes and the size of the caller's, and begins to relay. */
bool terminal_start(struct terminal *terminal, int master, int proc, struct error *error);
/* The same for a live sandbox's terminal, which has them from the order. */
bool terminal_adopt(struct terminal *terminal, int master, int proc, struct error *error);
/* For a live guest's terminal, which a socket leads to. It takes over `peer`, the guest's end. */
void terminal_adopt_socket(struct terminal *terminal, int socket, int peer);
/* Gives a terminal the size of the caller's, if there is one. Done before an engine starts, this
 * keeps terminal_start from raising a SIGWINCH. */
void terminal_copy_size(int master);
/* The command is in the foreground. `guest` is the channel to its guest, or -1. */
void terminal_command_started(struct terminal *terminal, int guest);
/* Fills three entries, and returns when it next needs attention. */
int64_t terminal_prepare(const struct terminal *terminal, struct pollfd *waits);
void terminal_relay(struct terminal *terminal, const struct pollfd *waits);
/* Once the command is gone: reads no more keys, and returns whether all output has been shown. */
bool terminal_drain(struct terminal *terminal);

void terminal_resize(struct terminal *terminal);
/* Raises INT, QUIT or TSTP in the foreground of the command's terminal. False if it has none. */
bool terminal_signal(struct terminal *terminal, int signal_number);
/* Gives the caller its modes back. The next relay in the foreground makes them raw again. */
void terminal_restore(struct terminal *terminal);
void terminal_close(struct terminal *terminal);

/* terminal_state.c: the state of the command's terminal, whether it is the jail's or a guest's. */
bool terminal_same_modes(const struct termios *a, const struct termios *b);
bool terminal_inner_modes(const struct terminal *terminal, struct termios *modes);
/* Whether a shell has put another job than the command's own in the foreground. */
bool terminal_has_other_job(const struct terminal *terminal);
/* Whether somebody waits for a line. A guest is asked, and its answer counts the next time. */
bool terminal_wants_input(struct terminal *terminal);
void terminal_take_report(struct terminal *terminal, const struct message *report);
