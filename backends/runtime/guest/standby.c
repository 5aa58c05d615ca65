/* A command's process in a guest: applies the five hardening measures again, and execs. */
#include "backends/base/fd.h"
#include "backends/base/processes.h"
#include "backends/runtime/guest/guest.h"
#include "backends/runtime/identity.h"
#include "backends/runtime/init/server.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

static bool take_order(const struct guest *guest, int link, struct process *process,
                       struct error *error)
{
    struct message order;
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    if (channel_receive(link, &order, handles) <= 0)
        return fail(error, "the guest's init is gone");
    if ((order.number & EXEC_KEEP_TERMINAL) && dup2(handles[HANDLE_TERMINAL], GUEST_TERMINAL) < 0)
        return fail_errno(error, "cannot set up the command's streams");
    return process_read(process, &order, handles, guest->arena, error) &&
           process_connect_streams(&order, handles, error);
}

static bool load_filter(const struct filter *filter, struct error *error)
{
    struct sock_fprog program = {(unsigned short)filter->length,
                                 (struct sock_filter *)filter->code};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) == 0 ||
           fail_errno(error, "cannot load the seccomp filter in the guest");
}

static bool prepare(const struct guest *guest, int link, struct process *process,
                    struct error *error)
{
    const struct guest_settings *settings = &guest->config.settings;
    if (settings->late_root)
        guest_touch_memory();
    if (!guest->become_user(settings, error) || !identity_limit_bounding_set(0, error))
        return false;
    if (settings->late_root)
        channel_send(link, &(struct message){.type = REPORT_READY});
    if (!take_order(guest, link, process, error) || !guest_enter_late_root(guest, error) ||
        !identity_drop_privileges(0, error) || !process_enter(process, error))
        return false;
    /* Init closes the link once it is another user. */
    if (read(link, &(char){0}, 1) != 0)
        return fail_errno(error, "the command's process has lost the guest's init");
    return process_restore_signals(process, error) && load_filter(&process->filter, error);
}

static _Noreturn void stand_by(const struct guest *guest, int link)
{
    struct result outcome = {.status = STATUS_ERROR};
    struct process process;
    if (prepare(guest, link, &process, &outcome.error))
        process_explain(&process, process_exec(&process, guest->arena), &outcome);
    channel_send_failure(guest->channel, outcome.status, &outcome.error);
    _exit(EXIT_BX_ERROR);
}

bool guest_fork_standby(struct guest *guest, struct error *error)
{
    auto_fd theirs = -1;
    sigset_t all;
    sigfillset(&all);
    if (!channel_open(&guest->link, &theirs, error))
        return false;
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 ||
        (guest->standby = process_fork_into(guest->cgroup)) < 0)
        return fail_errno(error, "the guest cannot start the command");
    if (guest->standby == 0) {
        fd_close(&guest->link);
        stand_by(guest, theirs);
    }
    /* At once, because init's own group gets a SIGHUP if init gives up the terminal. */
    return setpgid(guest->standby, guest->standby) == 0 ||
           fail_errno(error, "cannot give the command a process group");
}

static bool load_process_filter(const void *unused, const struct process *process, int link,
                                struct error *error)
{
    (void)unused, (void)link;
    return load_filter(&process->filter, error);
}

pid_t guest_fork_live_standby(void *guest, int *link, struct error *error)
{
    const struct guest *own = guest;
    auto_fd outer = -1;
    auto_fd inner = -1;
    if (!channel_open(&outer, &inner, error))
        return -1;
    pid_t pid = process_fork_into(own->cgroup);
    /* A full cgroup can still be joined, so a command can be run to end what has filled it. */
    const bool joins = pid < 0 && errno == EAGAIN && own->cgroup >= 0;
    if (joins)
        pid = process_fork_into(-1);
    if (pid > 0) {
        *link = fd_take(&outer);
        return pid;
    }
    if (pid < 0) {
        error_set_errno(error, "the guest cannot start the command");
        return -1;
    }
    if (joins && !file_write(own->cgroup, "cgroup.procs", "0"))
        error_set_errno(error, "the command cannot join the guest's cgroup");
    else if (own->become_user(&own->config.settings, error) &&
             identity_limit_bounding_set(0, error) && identity_drop_privileges(0, error))
        standby_serve(inner, load_process_filter, NULL);
    channel_send_failure(inner, STATUS_ERROR, error);
    _exit(EXIT_BX_ERROR);
}
