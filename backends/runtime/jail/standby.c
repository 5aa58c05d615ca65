/* Init's side of starting a process. */
#include "backends/runtime/jail/standby.h"

#include "backends/base/fd.h"
#include "backends/base/processes.h"

#include <errno.h>
#include <unistd.h>

bool standby_fork(struct standby *standby, struct error *error)
{
    const struct limits *limits = &standby->jail->limits;
    auto_fd inner = -1;
    if (!channel_open(&standby->link, &inner, error))
        return false;
    standby->pid = process_fork_into(cgroup_clone_target(&limits->cgroup));
    if (standby->pid < 0)
        return fail_errno(error, "cannot start the command");
    if (standby->pid == 0) {
        fd_close(&standby->link);
        standby->link = inner;
        confine_and_exec(standby);
    }
    cores_send_off(&limits->cores, standby->pid);
    return true;
}

/* CLONE_INTO_CGROUP takes rights that init no longer has, so this one joins the cgroups itself. */
pid_t standby_fork_later(void *first, int *link, struct error *error)
{
    struct standby later = *(const struct standby *)first;
    auto_fd outer = -1;
    auto_fd inner = -1;
    if (!channel_open(&outer, &inner, error))
        return -1;
    later.link = inner;
    pid_t pid = fork();
    if (pid == 0)
        confine_later_and_exec(&later);
    if (pid < 0)
        error_set_errno(error, "cannot start the command");
    else
        *link = fd_take(&outer);
    return pid;
}

static void take_handle(int *handles, enum handle handle, int *into)
{
    if (handles[handle] >= 0)
        *into = fd_take(&handles[handle]);
}

/* Takes the next report. Returns 1 if the process is ready, 0 if the link has closed, and -1 if it
 * has failed. */
static int receive_report(struct standby *standby, struct message *report, struct error *error)
{
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    int heard = channel_receive(standby->link, report, handles);
    auto_fd network = handles[HANDLE_NETWORK];
    take_handle(handles, HANDLE_NOTIFIER, &standby->notifier);
    take_handle(handles, HANDLE_USER_NAMESPACE, &standby->user_namespace);
    take_handle(handles, HANDLE_CGROUP_NAMESPACE, &standby->cgroup_namespace);
    if (heard < 0 || (heard > 0 && report->type != REPORT_READY)) {
        error_set(error, "%s",
                  *report->first ? report->first : "cannot hear from the command's process");
        error_advise(error, "%s", report->second);
        return -1;
    }
    /* Otherwise /proc/1/net would show the host's connections. */
    if (network >= 0 && setns(network, CLONE_NEWNET) < 0) {
        error_set_errno(error, "cannot enter the sandbox's network");
        return -1;
    }
    return heard;
}

bool standby_await(struct standby *standby, struct error *error)
{
    struct message report;
    int heard = receive_report(standby, &report, error);
    return heard > 0 ||
           (heard == 0 && fail(error, "the command's process was killed as it started"));
}

bool standby_release(struct standby *standby, const struct message *order, const int *handles,
                     struct result *outcome)
{
    struct message report;
    struct process process;
    int heard;
    outcome->status = STATUS_ERROR;
    if (!channel_send_handles(standby->link, order, handles) && errno != EPIPE)
        return fail_errno(&outcome->error, "cannot start the command");
    /* The link closes on exec. */
    do
        heard = receive_report(standby, &report, &outcome->error);
    while (heard > 0);
    fd_close(&standby->link);
    /* Init explains a failed exec, since the process's filter may deny the calls that this takes.
     */
    if (heard < 0 && report.type == REPORT_NO_EXEC &&
        process_read(&process, order, handles, standby->jail->arena, &outcome->error))
        process_explain(&process, report.number, outcome);
    if (order->number & EXEC_OWN_PROGRAM)
        outcome->status = STATUS_ERROR;
    return heard == 0;
}
