/* A guest's process 1: starts the command, reaps, and reports. In a live sandbox it runs the
 * server. */
#include "backends/base/fd.h"
#include "backends/runtime/guest/guest.h"
#include "backends/runtime/identity.h"
#include "backends/runtime/init/reaper.h"
#include "backends/runtime/init/server.h"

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

/* While the command runs, init is another user, and needs CAP_KILL to signal it. */
static bool drop_privileges(const struct guest *guest, struct error *error)
{
    return change_user(guest->init_id, error) &&
           identity_drop_privileges(CAPABILITY(CAP_KILL), error);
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
    return ((*sent >= 0 || (*sent = fcntl(guest->terminal, F_DUPFD_CLOEXEC, 3)) >= 0) &&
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

static void reap(const struct guest *guest, struct command_files *files)
{
    struct reaper reaper = {.arena = guest->arena,
                            .channel = guest->channel,
                            .command = guest->standby,
                            .notifier.fd = -1,
                            .terminal = files->terminal,
                            .reports_jobs = guest->terminal >= 0,
                            .input = files->input};
    struct message finished;
    if (!reaper_run(&reaper, &finished))
        return;
    relays_finish(&files->relays);
    if (guest->caches_writes)
        sync();
    channel_send(guest->channel, &finished);
}

/* Init keeps the capabilities with which each standby process becomes the command's user. */
static bool serve_commands(struct guest *guest, struct error *error)
{
    sigset_t all;
    sigfillset(&all);
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0)
        return fail_errno(error, "the guest's init cannot block signals");
    if (!change_user(guest->init_id, error) || !identity_use_only(UINT64_MAX, error))
        return false;
    server_serve_commands(
        &(struct server){.channel = guest->channel,
                         .fork_standby = guest_fork_live_standby,
                         .context = guest,
                         .terminal = guest->terminal,
                         .links_terminal = guest->config.settings.terminal_link != LINK_NOTHING,
                         .own_pipes = guest->config.settings.own_pipes,
                         .syncs = guest->caches_writes});
    return true;
}

/* Returns false, with an error, if the supervisor is to be told why init ends. */
static bool serve(struct guest *guest, struct error *error)
{
    /* These two are the engine's log, which a command could otherwise write to through /proc. */
    if (dup2(guest->channel, STDOUT_FILENO) < 0 || dup2(guest->channel, STDERR_FILENO) < 0)
        return fail_errno(error, "the guest cannot close the engine's log");
    if (guest->config.settings.live)
        return serve_commands(guest, error);
    struct message order;
    struct command_files files = {.terminal = -1, .input = -1};
    channel_no_handles(files.handles);
    channel_send(guest->channel, &(struct message){.type = REPORT_READY});
    if (!channel_await(guest->channel, ORDER_EXEC, &order, files.handles))
        return true;
    /* A process has its session's terminal only if that was taken before it was forked. */
    if (files.handles[HANDLE_TERMINAL] >= 0 &&
        ioctl(files.handles[HANDLE_TERMINAL], TIOCSCTTY, 0) < 0)
        return fail_errno(error, "cannot give the command its terminal");
    if ((guest->link < 0 && !guest_fork_standby(guest, error)) ||
        !start(guest, &order, &files, error))
        return false;
    reap(guest, &files);
    return true;
}

_Noreturn void guest_serve(struct guest *guest)
{
    struct error error;
    if (!serve(guest, &error))
        channel_send_failure(guest->channel, STATUS_ERROR, &error);
    _exit(0);
}
