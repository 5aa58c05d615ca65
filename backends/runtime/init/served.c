/* One command of the server, from its order to its last report. */
#include "backends/base/fd.h"
#include "backends/runtime/init/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

/* No event tells of a terminal's modes, or of the end of a process that is not init's child. */
#define LOOK_INTERVAL (20 * MILLISECOND)
/* Most commands end before this, and the next standby process then does not compete with them. */
#define STANDBY_DELAY (20 * MILLISECOND)

struct served *served_add(struct server *server, const struct message *order, int *handles)
{
    struct arena arena = {0};
    struct served *served = arena_alloc(&arena, sizeof *served);
    *served = (struct served){.arena = arena,
                              .order = *order,
                              .link = -1,
                              .notifier = -1,
                              .kill_at = NEVER,
                              .give_up_at = NEVER,
                              .master = -1,
                              .slave = -1,
                              .reader.only_session = true};
    memcpy(served->handles, handles, sizeof served->handles);
    channel_no_handles(handles);
    for_each_in (copy, served->copies)
        copy->from = copy->to = -1;
    struct served **last = &server->commands;
    while (*last)
        last = &(*last)->next;
    return *last = served;
}

void served_report(const struct server *server, const struct served *served, struct message *report,
                   const int *handles)
{
    report->command = served->order.command;
    if (report->command != 0)
        channel_send_handles(server->channel, report, handles);
}

static void report_texts(const struct server *server, const struct served *served,
                         struct message report, const char *first, const char *second)
{
    snprintf(report.first, sizeof report.first, "%s", first);
    snprintf(report.second, sizeof report.second, "%s", second ? second : "");
    served_report(server, served, &report, NULL);
}

void served_take_status(struct served *served, int status, const struct rusage *used)
{
    if (served->finished.type != REPORT_FINISHED)
        served->finished = process_finished(status, used);
}

static bool has_own_pipe(const struct served *served, int stream)
{
    return stream > 0 && (served->order.number & EXEC_OWN_PIPES) &&
           served->order.streams[stream] == STREAM_PIPE;
}

/* The standby process may have been killed a moment ago, so a second one is tried. */
static bool hand_over(struct server *server, struct served *served, struct error *error)
{
    int handles[HANDLE_COUNT];
    memcpy(handles, served->handles, sizeof handles);
    handles[HANDLE_TERMINAL] = served->order.number & EXEC_JAIL_TERMINAL ? server->terminal : -1;
    for (bool fresh = false; !fresh;) {
        fresh = server->standby == 0;
        served->link = fd_take(&server->standby_link);
        served->child = served->command =
            fresh ? server->fork_standby(server->context, &served->link, error) : server->standby;
        server->standby = 0;
        if (served->child < 0)
            break;
        /* A new one that has gone has left the reason on its link. */
        if (channel_send_handles(served->link, &served->order, handles) ||
            (fresh && errno == EPIPE))
            return true;
        error_set_errno(error, "cannot start the command");
        fd_close(&served->link);
    }
    fd_close(&served->link);
    served->child = served->command = 0;
    return false;
}

void served_start(struct server *server, struct served *served)
{
    struct error error;
    if (server->own_pipes && (served->order.number & EXEC_STREAMED))
        served->order.number |= EXEC_OWN_PIPES;
    if (server->links_terminal && order_uses_terminal(&served->order))
        served->order.number |= EXEC_KEEP_TERMINAL;
    if (server->terminal >= 0)
        served->order.number |= EXEC_OWN_SESSION;
    served->state = hand_over(server, served, &error) ? SERVED_RUNNING : SERVED_ENDED;
    server->standby_due = clock_now() + STANDBY_DELAY;
    if (served->state == SERVED_ENDED) {
        served->failed = true;
        report_texts(server, served, (struct message){.type = REPORT_FAILED}, error.message, NULL);
        served_take_status(served, W_EXITCODE(EXIT_BX_ERROR, 0), &(struct rusage){0});
    }
    /* The streams must reach their end when the command closes them. */
    for (int handle = 0; handle < HANDLE_COUNT; handle++)
        if (handle != HANDLE_TERMINAL && !(handle < 3 && has_own_pipe(served, handle)))
            fd_close(&served->handles[handle]);
}

static void report_started(const struct server *server, struct served *served, const int *handles)
{
    if (served->started || served->failed)
        return;
    served->started = true;
    served_report(server, served,
                  &(struct message){.type = REPORT_STARTED, .number = served->new_shell}, handles);
}

static int duplicate(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 3);
}

/* The standby process has made pipes or a terminal for the command, and sends their other ends. A
 * terminal is relayed if the order came with a socket for that, and otherwise passed up. */
static void take_streams(struct server *server, struct served *served, int *sent)
{
    int *socket = &served->handles[HANDLE_TERMINAL];
    for (int stream = 1; stream <= 2; stream++)
        if (sent[stream] >= 0)
            copy_open(&served->copies[stream], fd_take(&sent[stream]),
                      fd_take(&served->handles[stream]), &served->arena);
    served->slave = served->order.number & EXEC_JAIL_TERMINAL ? duplicate(server->terminal)
                                                              : fd_take(&sent[STDIN_FILENO]);
    if (sent[HANDLE_TERMINAL] >= 0 && *socket >= 0) {
        served->master = fd_take(&sent[HANDLE_TERMINAL]);
        copy_open(&served->copies[COPY_KEYS], duplicate(*socket), duplicate(served->master),
                  &served->arena);
        copy_open(&served->copies[COPY_SCREEN], duplicate(served->master), fd_take(socket),
                  &served->arena);
    }
    channel_close_handles(served->handles);
    /* A session leader keeps the link open, so the exec will not show on it. */
    if (order_uses_terminal(&served->order))
        report_started(server, served, sent);
}

void served_read_link(struct server *server, struct served *served)
{
    while (served->link >= 0 && fd_is_readable(served->link)) {
        struct message report;
        int sent[HANDLE_COUNT];
        channel_no_handles(sent);
        if (channel_receive(served->link, &report, sent) <= 0) {
            /* The link closes on exec. */
            fd_close(&served->link);
            report_started(server, served, NULL);
        } else if (report.type == REPORT_READY) {
            served->notifier = fd_take(&sent[HANDLE_NOTIFIER]);
        } else if (report.type == REPORT_STARTED) {
            served->command = report.number;
            take_streams(server, served, sent);
        } else if (report.type == REPORT_FAILED) {
            served->failed = true;
            served_report(server, served, &report, NULL);
        } else if (report.type == REPORT_FINISHED && served->finished.type != REPORT_FINISHED) {
            served->finished = report;
        }
        channel_close_handles(sent);
    }
}

void served_terminate(const struct server *server, struct served *served)
{
    if (served->state == SERVED_REPORTED || served->kill_at != NEVER)
        return;
    served->kill_at = clock_now() + GRACE;
    served->give_up_at = served->kill_at + GRACE;
    if (served->state == SERVED_WAITING) {
        served->state = SERVED_ENDED;
        served_take_status(served, SIGTERM, &(struct rusage){0});
        return;
    }
    descendants_signal(served, SIGTERM);
    descendants_signal(served, SIGCONT);
    /* The shell may have this command's text, even if its start has not been reported yet. */
    if (!served->failed && (served->order.number & EXEC_IN_SHELL) && server->shell)
        server->shell->interrupted = kill(server->shell->command, SIGKILL) == 0;
}

/* A command that has ended by itself may leave processes running, and one that was cut short may
 * not. A broken pipe is an ordinary end, except for a call to the lasting shell, whose status the
 * next call would then read. */
static bool was_cut_short(const struct served *served)
{
    int status = served->finished.number;
    if (served->order.number & (EXEC_THE_SHELL | EXEC_SHELL_HAS_ENDED))
        return false;
    if (WIFSIGNALED(status))
        return WTERMSIG(status) != SIGPIPE || (served->order.number & EXEC_IN_SHELL);
    return served->interrupted && status != 0;
}

static void look_at_terminal(const struct server *server, struct served *served)
{
    /* The command is not init's child, and gVisor sometimes fails to tell even its parent. */
    bool stopped = process_is_stopped(served->command);
    if (stopped && !served->stopped)
        served_report(server, served, &(struct message){.type = REPORT_STOPPED, .number = SIGSTOP},
                      NULL);
    served->stopped = stopped;
    terminal_report_state(server, served, false);
}

static bool owes_output(struct served *served)
{
    bool owes = false;
    copy_close(&served->copies[COPY_KEYS]);
    for_each_in (copy, served->copies) {
        if (!served->output_noted)
            copy_note_end(copy);
        owes |= copy->owed > 0;
    }
    served->output_noted = true;
    return owes;
}

static void report_finished(struct server *server, struct served *served)
{
    for_each (denial, &served->outcome.denials)
        report_texts(server, served,
                     (struct message){
                         .type = REPORT_DENIED, .number = denial->routine, .count = denial->count},
                     denial->what, denial->hint);
    if (server->syncs)
        sync();
    /* The supervisor can tell from this whether a failure came from the limit on processes. */
    if (served->finished.number != 0)
        served->finished.count = processes_count(server->standby) + 1;
    served_report(server, served, &served->finished, NULL);
    served->state = SERVED_REPORTED;
    server->standby_due = 0;
    channel_close_handles(served->handles);
    fd_close(&served->link);
    fd_close(&served->master);
    fd_close(&served->slave);
}

int64_t served_advance(struct server *server, struct served *served)
{
    if (served->state == SERVED_WAITING &&
        (!(served->order.number & EXEC_IN_SHELL) || shell_prepare(server, served)))
        served_start(server, served);
    if (served->state == SERVED_WAITING || served->state == SERVED_REPORTED)
        return NEVER;
    if (served->state == SERVED_ENDED && was_cut_short(served))
        served_terminate(server, served);
    int64_t now = clock_now();
    bool ending = served->kill_at != NEVER && now < served->give_up_at &&
                  descendants_signal(served, now >= served->kill_at ? SIGKILL : 0) > 0;
    bool on_terminal = served->state == SERVED_RUNNING && served->slave >= 0;
    if (on_terminal && now >= served->next_look) {
        look_at_terminal(server, served);
        served->next_look = now + LOOK_INTERVAL;
    }
    if (ending || on_terminal)
        return now + LOOK_INTERVAL;
    /* A process that cannot be killed, as in a call that hangs, is left to itself. */
    if (now >= served->give_up_at)
        served_take_status(served, SIGKILL, &(struct rusage){0});
    else if (served->state == SERVED_RUNNING || owes_output(served))
        return served->give_up_at;
    report_finished(server, served);
    /* Another command may have waited for the shell. */
    return served->order.number & EXEC_IN_SHELL ? 0 : NEVER;
}

bool served_release(struct served *served)
{
    bool needed = served->state != SERVED_REPORTED || served->notifier >= 0;
    for_each_in (copy, served->copies)
        needed |= copy->from >= 0;
    if (needed)
        return false;
    struct arena arena = served->arena;
    arena_free(&arena);
    return true;
}
