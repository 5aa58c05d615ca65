/* A guest's process 1: starts each command, reaps, and reports. */
#include "backends/base/fd.h"
#include "backends/runtime/guest/guest.h"
#include "backends/runtime/identity.h"
#include "backends/runtime/jail/reaper.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

/* What init has open for one command. */
struct command_files {
    int handles[HANDLE_COUNT]; /* that came with the order, until the command has them */
    int terminal;              /* or -1 */
    int input;                 /* a file that is its standard input, or -1 */
    struct relays relays;
};

static bool change_user(uid_t id, struct error *error)
{
    return (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) == 0 && setresgid(id, id, id) == 0 &&
            setresuid(id, id, id) == 0) ||
           fail_errno(error, "the guest's init cannot change its user");
}

/* While a command runs, init is another user, and needs CAP_KILL to signal it. For a later command
 * it must become root again, so then the other capabilities stay in its permitted set. */
static bool drop_privileges(const struct guest *guest, struct error *error)
{
    return change_user(guest->init_id, error) &&
           (guest->config.settings.many_commands
                ? identity_use_only(CAPABILITY(CAP_KILL), error)
                : identity_drop_privileges(CAPABILITY(CAP_KILL), error));
}

static bool regain_privileges(struct error *error)
{
    return identity_use_only(UINT64_MAX, error) && change_user(0, error);
}

/* The guest's kernel has its own offset in a file, which is set here and reported at the end. */
static bool open_input(const struct guest *guest, const struct message *order,
                       struct command_files *files, struct error *error)
{
    int *input = &files->handles[STDIN_FILENO];
    if (order->input_offset < 0)
        return true;
    if (guest->input_file >= 0 && dup3(guest->input_file, *input, O_CLOEXEC) < 0)
        return fail_errno(error, "the guest cannot open its input");
    return (lseek(*input, order->input_offset, SEEK_SET) < 0
                ? errno == ESPIPE
                : (files->input = fcntl(*input, F_DUPFD_CLOEXEC, 3)) >= 0) ||
           fail_errno(error, "the guest cannot seek in its input");
}

static bool open_terminal(const struct guest *guest, struct message *order,
                          struct command_files *files, struct error *error)
{
    int *sent = &files->handles[HANDLE_TERMINAL];
    if (!order_uses_terminal(order))
        return true;
    if (guest->config.settings.terminal_link != LINK_NOTHING)
        order->number |= EXEC_KEEP_TERMINAL;
    return ((*sent >= 0 ? ioctl(*sent, TIOCSCTTY, 0)
                        : (*sent = fcntl(guest->terminal, F_DUPFD_CLOEXEC, 3))) >= 0 &&
            (files->terminal = fcntl(*sent, F_DUPFD_CLOEXEC, 3)) >= 0 &&
            tcsetpgrp(files->terminal, guest->standby) == 0) ||
           fail_errno(error, "cannot give the command its terminal");
}

static bool start(struct guest *guest, struct message *order, struct command_files *files,
                  struct error *error)
{
    bool relayed = guest->config.settings.own_pipes && (order->number & EXEC_STREAMED);
    if (!open_input(guest, order, files, error) || !open_terminal(guest, order, files, error) ||
        (relayed && !relays_open(&files->relays, order, files->handles, error)))
        return false;
    /* A standby process that has gone has sent the reason itself. */
    if (!channel_send_handles(guest->link, order, files->handles) && errno != EPIPE)
        return fail_errno(error, "the guest cannot start the command");
    channel_close_handles(files->handles);
    if (!guest_enter_late_root(guest, error) || !drop_privileges(guest, error) ||
        !relays_start(&files->relays, error))
        return false;
    channel_send(guest->channel, &(struct message){.type = REPORT_STARTED});
    fd_close(&guest->link);
    return true;
}

/* Returns false if the supervisor has gone. */
static bool reap(const struct guest *guest, struct command_files *files)
{
    struct reaper reaper = {.arena = guest->arena,
                            .channel = guest->channel,
                            .command = guest->standby,
                            .notifier.fd = -1,
                            .terminal = files->terminal,
                            .input = files->input};
    struct message finished;
    if (!reaper_run(&reaper, &finished))
        return false;
    relays_finish(&files->relays);
    fd_close(&files->terminal);
    fd_close(&files->input);
    /* A guest that stays is not unmounted, and the host may want to read its files. */
    if (guest->config.settings.many_commands)
        sync();
    return channel_send(guest->channel, &finished);
}

/* Returns false, with an error, if the supervisor is to be told why init ends. */
static bool serve(struct guest *guest, struct error *error)
{
    /* These two are the engine's log, which a command could otherwise write to through /proc. */
    if (dup2(guest->channel, STDOUT_FILENO) < 0 || dup2(guest->channel, STDERR_FILENO) < 0)
        return fail_errno(error, "the guest cannot close the engine's log");
    channel_send(guest->channel, &(struct message){.type = REPORT_READY});
    for (;;) {
        struct message order;
        struct command_files files = {.terminal = -1, .input = -1};
        channel_no_handles(files.handles);
        if (!channel_await(guest->channel, ORDER_EXEC, &order, files.handles))
            return true;
        if ((guest->link < 0 && !guest_fork_standby(guest, error)) ||
            !start(guest, &order, &files, error))
            return false;
        if (!reap(guest, &files) || !guest->config.settings.many_commands)
            return true;
        if (!regain_privileges(error))
            return false;
    }
}

_Noreturn void guest_serve(struct guest *guest)
{
    struct error error;
    if (!serve(guest, &error))
        channel_send_failure(guest->channel, STATUS_ERROR, &error);
    _exit(0);
}
