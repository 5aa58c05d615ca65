/* A live sandbox's standby process, from the moment that it is confined until it execs. */
#include "backends/base/fd.h"
#include "backends/runtime/init/internal.h"

#include <fcntl.h>
#include <unistd.h>

/* Above every number that a command's descriptors are moved to. */
enum { FIRST_FREE_DESCRIPTOR = 10 };

static bool move_up(int *fd)
{
    if (*fd < 0 || *fd >= FIRST_FREE_DESCRIPTOR)
        return true;
    auto_fd low = *fd;
    return (*fd = fcntl(low, F_DUPFD_CLOEXEC, FIRST_FREE_DESCRIPTOR)) >= 0;
}

/* Another command may have signalled every process while this one waited. */
static void drop_pending_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0)
        continue;
}

/* Puts pipes of the guest's own in the place of the host's. */
static bool open_own_pipes(const struct message *order, int *handles, int *sent)
{
    for (int stream = 1; stream <= 2; stream++) {
        int ends[2];
        if (order->streams[stream] != STREAM_PIPE)
            continue;
        bool shared = stream == 2 && (order->number & EXEC_ONE_OUTPUT);
        if (shared ? dup3(handles[1], handles[2], O_CLOEXEC) < 0 : pipe2(ends, O_CLOEXEC) < 0)
            return false;
        if (!shared) {
            close(handles[stream]);
            sent[stream] = ends[0];
            handles[stream] = ends[1];
        }
    }
    return true;
}

/* A command that has no use for the engine's terminal must not have it as its controlling one. */
static bool enter_group(const struct message *order, int *handles, int *sent, int link,
                        struct error *error)
{
    bool entered;
    if (order->number & EXEC_JAIL_TERMINAL)
        entered = setpgid(0, 0) == 0 && tcsetpgrp(handles[HANDLE_TERMINAL], getpid()) == 0;
    else if (order_uses_terminal(order))
        return session_with_terminal(order, handles, sent, link, error);
    else
        entered = (order->number & EXEC_OWN_SESSION ? setsid() : setpgid(0, 0)) >= 0;
    return entered || fail_errno(error, "cannot give the command a process group");
}

static bool connect_streams(const struct message *order, int *handles, int link,
                            struct error *error)
{
    int sent[HANDLE_COUNT];
    bool on_terminal = order_uses_terminal(order);
    bool own_pipes = order->number & EXEC_OWN_PIPES;
    channel_no_handles(sent);
    if (!enter_group(order, handles, sent, link, error))
        return false;
    if (((order->number & EXEC_KEEP_TERMINAL) &&
         dup2(handles[HANDLE_TERMINAL], GUEST_TERMINAL) < 0) ||
        (own_pipes && !open_own_pipes(order, handles, sent)) ||
        ((on_terminal || own_pipes) &&
         !channel_send_handles(link, &(struct message){.type = REPORT_STARTED, .number = getpid()},
                               sent)))
        return fail_errno(error, "cannot set up the command's streams");
    return process_connect_streams(order, handles, error);
}

static bool take_order(int link, struct process *process, struct arena *arena, struct error *error)
{
    struct message order;
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    if (channel_receive(link, &order, handles) <= 0)
        return fail(error, "the command did not arrive whole in the sandbox");
    drop_pending_signals();
    if (!process_read(process, &order, handles, arena, error) ||
        !connect_streams(&order, handles, link, error))
        return false;
    if (!descendants_mark(order.command) || !move_up(&handles[HANDLE_SHELL]))
        return fail_errno(error, "cannot prepare the command's process");
    return !(order.number & (EXEC_IN_SHELL | EXEC_THE_SHELL)) ||
           shell_set_up(&order, handles, process, arena, error);
}

_Noreturn void standby_serve(int link,
                             bool (*load_filter)(const void *context, const struct process *process,
                                                 int link, struct error *error),
                             const void *context)
{
    struct arena arena = {0};
    struct result outcome = {.status = STATUS_ERROR};
    struct error *error = &outcome.error;
    struct process process;
    /* Init's descriptors include the streams of other commands, which must be able to end. */
    if (!move_up(&link) || !fd_close_others(&link, 1))
        error_set_errno(error, "cannot close descriptors");
    else if (take_order(link, &process, &arena, error) && process_enter(&process, error) &&
             process_restore_signals(&process, error) &&
             (!load_filter || load_filter(context, &process, link, error)))
        process_explain(&process, process_exec(&process, &arena), &outcome);
    channel_send_failure(link, outcome.status, error);
    _exit(EXIT_BX_ERROR);
}
