/* The messages between the supervisor and init, over a socket that keeps their boundaries. */
#pragma once

#include "backends/api/policy.h"
#include "backends/api/result.h"
#include "backends/base/clock.h"

#include <sys/ioctl.h>
#include <termios.h>

/* From SIGTERM to SIGKILL. */
#define GRACE SECOND
/* For building a sandbox and booting its guest, which are not charged to the command. */
#define LONGEST_START (60 * SECOND)

enum message_type {
    ORDER_PROCEED, /* to a guest, `number` is what exec_skip_in_path has found */
    ORDER_SIGNAL,  /* `number` to the command, to its process group, or to every process */
    ORDER_SIGNAL_GROUP,
    ORDER_SIGNAL_ALL,
    ORDER_SIGNAL_FOREGROUND, /* in a guest: to the terminal's foreground group */
    ORDER_TERMINATE,         /* SIGTERM to every process, and SIGKILL after the grace */
    ORDER_HALT, /* SIGKILL to every process, and the report at once: a keeper waits for them */
    ORDER_PARK, /* to a guest, with a job that has no command */
    /* A parked sandbox has a run. To init: its timeout is `count`, and `number` says whether it can
     * write to the host. To the guest: with the job. */
    ORDER_ADOPT,
    ORDER_SETTLE, /* its root is there; with the job again, if that has changed */
    /* To a virtual machine, which the supervisor cannot see into. */
    ORDER_RESIZE,        /* its terminal, to `size` */
    ORDER_SHOW_TERMINAL, /* say whether anybody waits for input */
    ORDER_DISK_USED,     /* `count` bytes, which are memory too */

    REPORT_TERMINAL, /* from a virtual machine: `modes`, and `number` holds terminal_news */
    REPORT_READY,    /* with the handles; `number` is whether the workspace is a copy */
    REPORT_FAILED,   /* nothing ran; `number` is the status, the texts are the error */
    REPORT_NO_EXEC,  /* from the command to init; `number` is the errno */
    REPORT_KEYBOARD, /* the terminal has raised the signal `number`, for a guest */
    REPORT_TRAPPED,  /* from the WebAssembly engine; the first text is the reason */
    REPORT_STOPPED,  /* by the signal `number` */
    REPORT_DENIED,   /* the texts are what and hint; `number` is whether it is routine */
    REPORT_FINISHED, /* `number` is the wait status; `count` the processes that there were */
};

enum terminal_news { TERMINAL_OTHER_JOB = 1, TERMINAL_ANSWER = 2, TERMINAL_WANTS_INPUT = 4 };

enum handle {
    HANDLE_PROC,
    HANDLE_DISK,
    HANDLE_WORKSPACE,
    HANDLE_ROOT,   /* these two only for a stagehand or gVisor: what the command sees, */
    HANDLE_MOUNTS, /* and the namespace, without which its mounts would fall apart */
    HANDLE_INPUT,
    HANDLE_TERMINAL,
    HANDLE_NETWORK,
    HANDLE_NOTIFIER,
    HANDLE_GUEST_SOCKET,
    HANDLE_INIT, /* these only for a parked sandbox: a pidfd, the two channels, and three cgroups */
    HANDLE_CHANNEL,
    HANDLE_GUEST,
    HANDLE_CGROUP,
    HANDLE_TMPFS = HANDLE_CGROUP + LIMIT_PIDS +
                   1, /* the first of several; an engine may add one to the policy's */
    HANDLE_COUNT = HANDLE_TMPFS + MOST_SIZED_TMPFS + 1,

    /* To a guest's init go the three streams, under their own numbers, and its job. */
    HANDLE_GUEST_JOB = 3,
};

struct message {
    uint32_t type;
    int32_t number;
    uint64_t count;
    int64_t cpu_us, input_offset;
    uint64_t peak_bytes, leftovers;
    uint64_t limits_hit; /* a bit for each that a guest holds, and that was hit */
    struct termios modes;
    struct winsize size;
    uint64_t handles; /* a bit for each that is attached */
    char first[sizeof((struct error *)0)->message];
    char second[sizeof((struct error *)0)->remedy];
};

void channel_no_handles(int *handles);
bool channel_open(int *outer, int *inner, struct error *error);
/* A peer that is gone shows on the next receive, so most senders need not look at the result. */
bool channel_send(int channel, const struct message *message);
/* Drops the message rather than wait for a peer that is not reading. */
void channel_offer(int channel, const struct message *message);
/* `handles` has HANDLE_COUNT entries, -1 for those that are absent, or is NULL. */
bool channel_send_handles(int channel, const struct message *message, const int *handles);
void channel_send_failure(int channel, enum status status, const struct error *error);
void channel_send_text(int channel, enum message_type type, const char *text);
void channel_send_denial(int channel, const struct denial *denial);
/* Waits for a message: 1, or 0 if the peer is gone, or -1 for a malformed one. Its texts are
 * terminated. Attached descriptors fill the slots of `handles` that are -1, if that is given. */
int channel_receive(int channel, struct message *message, int *handles);
/* For a message that travels some other way: how many of its bytes to send, and the reverse. */
size_t channel_size(const struct message *message);
bool channel_parse(struct message *message, const void *bytes, size_t size);
