/* The messages between the supervisor, the jail's init and a guest's init. Orders go down, and
 * reports come up, over a socket that keeps the messages' boundaries. For each command:
 *
 *     supervisor                    the init that the command runs under
 *     ORDER_EXEC  ----------------> with the streams and the process
 *                 <---------------- REPORT_STARTED
 *     ORDER_SIGNAL, ...  --------->
 *                 <---------------- REPORT_FINISHED, once no process is left
 *
 * In a live sandbox these carry the number of their command, and REPORT_FINISHED does not wait for
 * what the command has left running. A client exchanges the same messages with the monitor, which
 * adds the number and passes them on; see api/live.h. */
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
    /* A go-ahead: to the jail's init, its id maps are written; to a standby process, exec now. */
    ORDER_PROCEED,
    ORDER_EXEC,   /* with the streams and a struct process; `number` holds exec_flags */
    ORDER_SIGNAL, /* send the signal `number` to the command, its process group, or every process */
    ORDER_SIGNAL_GROUP,
    ORDER_SIGNAL_ALL,
    ORDER_SIGNAL_FOREGROUND, /* in a guest: to the terminal's foreground group */
    ORDER_TERMINATE,         /* SIGTERM to every process, and SIGKILL after the grace period */
    /* To the jail's init, while an engine runs. */
    ORDER_HALT,            /* SIGKILL to every process, and report without waiting for them */
    ORDER_SET_TIMEOUT,     /* the command has started, and has `timeout_ms` */
    ORDER_SET_WRITES_HOST, /* `number` says whether a late root can write to the host */
    /* In a live sandbox. */
    ORDER_SERVE,        /* to the jail's init: there is no engine, so serve the commands */
    ORDER_KILL_LARGEST, /* the memory limit is passed, and the process with the most must go */
    ORDER_KEEP_OUTPUT,  /* to the monitor: read these streams into the log from now on */
    ORDER_RECORDED,     /* to the monitor: the client has logged the command's end */
    /* Look up the names 0 to `number` - 1 in the directory whose path HANDLE_DATA holds, and then
     * close standard output; see refresh/evict.c. */
    ORDER_LOOK_UP,
    /* To a guest's init, each with a struct guest_config. */
    ORDER_CONFIGURE,
    ORDER_MOUNT_ROOT, /* the late root is there */
    /* To a guest that the supervisor cannot see into. */
    ORDER_RESIZE,        /* set its terminal to `size` */
    ORDER_SHOW_TERMINAL, /* say whether a process waits for input */
    ORDER_DISK_USED,     /* the files take `count` bytes, which are memory too */
    ORDER_DROP_CACHES,   /* bx has replaced files; see `caches_own_files` in engine.h */

    REPORT_READY,    /* from the jail's init, `number` says whether the workspace is a copy */
    REPORT_STARTED,  /* the command's process is confined, and about to exec */
    REPORT_FAILED,   /* nothing ran; `number` is the status, and the texts are the error */
    REPORT_NO_EXEC,  /* from a standby process to init; `number` is the errno */
    REPORT_TERMINAL, /* the answer to ORDER_SHOW_TERMINAL: `modes`, and terminal_flags in `number`
                      */
    REPORT_KEYBOARD, /* the terminal has raised the signal `number`, which is for the guest */
    REPORT_TRAPPED,  /* from an engine that has stopped a module; the first text is the reason */
    REPORT_STOPPED,  /* the command was stopped by the signal `number` */
    REPORT_DENIED,   /* the texts are a system call and a hint; `number` says if it is routine */
    REPORT_FINISHED, /* `number` is the wait status, and `count` how many processes there were */
    /* A live sandbox has no process left since the command numbered `count`; or if `number` is set,
       only its lasting shell. */
    REPORT_IDLE,
};

enum exec_flags {
    EXEC_ONE_OUTPUT = 1,  /* standard output and error are the same pipe */
    EXEC_STREAMED = 2,    /* the output has a reader, who may go away */
    EXEC_OWN_PROGRAM = 4, /* bx has chosen the program, so a failed exec is bx's error */
    /* An engine that runs commands. Its start and its stops are not reported, and init stays in the
     * terminal's foreground and reports the keyboard's signals. */
    EXEC_BACKGROUND = 8,
    EXEC_KEEP_TERMINAL = 16, /* in a guest: a link leads to the terminal, so it gets a descriptor */
    /* In a live sandbox. */
    EXEC_DETACHED = 32,       /* it goes on when its client has gone; the first text is its id */
    EXEC_IN_SHELL = 64,       /* its first argument is text for the lasting shell */
    EXEC_JAIL_TERMINAL = 128, /* it gets the engine's terminal, and not one of its own */
    /* Only init sets these. */
    EXEC_THE_SHELL = 256,
    EXEC_SHELL_HAS_ENDED = 512,
    EXEC_OWN_PIPES = 1024,
    EXEC_OWN_SESSION = 2048,
};

/* What one of the command's standard streams is. */
enum stream_kind {
    STREAM_PIPE,   /* a pipe of the command's own, which bx relays */
    STREAM_SHARED, /* the caller's pipe, where that grants only writing */
    STREAM_TERMINAL,
    STREAM_NULL,
    STREAM_CLOSED,
};

enum terminal_flags { TERMINAL_OTHER_JOB = 1, TERMINAL_ANSWER = 2, TERMINAL_WANTS_INPUT = 4 };

/* The descriptors that can travel with a message. */
enum handle {
    /* The three standard streams come first, under their own numbers. */
    HANDLE_DATA = 3, /* a pack of `count` bytes; see base/pack.h */
    HANDLE_PROC,
    HANDLE_DISK,
    HANDLE_WORKSPACE,
    HANDLE_ROOT,   /* what the command sees, */
    HANDLE_MOUNTS, /* and the mount namespace, without which its submounts would be detached */
    HANDLE_TERMINAL,
    HANDLE_NETWORK,
    HANDLE_USER_NAMESPACE,
    HANDLE_CGROUP_NAMESPACE,
    HANDLE_NOTIFIER,
    HANDLE_GUEST_SOCKET,
    HANDLE_SHELL, /* the socket to the lasting shell */
    /* From a pool's slot to a run: init's pidfd, the two channels, and three cgroups. */
    HANDLE_INIT,
    HANDLE_CHANNEL,
    HANDLE_GUEST,
    HANDLE_CGROUP,
    /* The first of several. An engine may add one to the policy's. */
    HANDLE_TMPFS = HANDLE_CGROUP + LIMIT_PIDS + 1,
    HANDLE_COUNT = HANDLE_TMPFS + MOST_SIZED_TMPFS + 1,
};

struct message {
    uint32_t type;
    int32_t number;
    uint32_t command; /* in a live sandbox: which one it is about, or 0 for the sandbox itself */
    uint64_t count, timeout_ms;
    enum stream_kind streams[3];
    int64_t input_offset; /* where standard input stands if it is a file, and otherwise -1 */
    int64_t cpu_us;
    uint64_t peak_bytes, leftovers;
    uint64_t limits_hit; /* a bit for each that a guest holds, and that was hit */
    struct termios modes;
    struct winsize size;
    uint64_t handles; /* a bit for each that is attached */
    char first[sizeof((struct error *)0)->message];
    char second[sizeof((struct error *)0)->remedy];
};

static inline bool order_uses_terminal(const struct message *order)
{
    return order->streams[0] == STREAM_TERMINAL || order->streams[1] == STREAM_TERMINAL ||
           order->streams[2] == STREAM_TERMINAL;
}

void channel_no_handles(int *handles);
void channel_close_handles(int *handles);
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
/* Waits for an order of this type, and drops any other: signals for a command that has ended may
 * still arrive. Returns false if the peer is gone. */
bool channel_await(int channel, enum message_type type, struct message *order, int *handles);
/* For a message that travels some other way: how many of its bytes to send, and the reverse. */
size_t channel_size(const struct message *message);
bool channel_parse(struct message *message, const void *bytes, size_t size);
