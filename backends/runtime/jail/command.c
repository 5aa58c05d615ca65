/* Init's side of starting the command. */
#include "backends/runtime/jail/command.h"

#include "backends/base/fd.h"
#include "backends/base/processes.h"
#include "backends/runtime/jail/exec.h"
#include "backends/runtime/protocol.h"

#include <errno.h>
#include <unistd.h>

bool command_fork(struct command *command, struct error *error)
{
    const struct limits *limits = &command->jail->limits;
    auto_fd inner = -1;
    if (!channel_open(&command->link, &inner, error))
        return false;
    command->pid = process_fork_into(cgroup_clone_target(&limits->cgroup));
    if (command->pid < 0)
        return fail_errno(error, "cannot start the command");
    if (command->pid == 0) {
        fd_close(&command->link);
        command->link = inner;
        confine_and_exec(command);
    }
    cores_send_off(&limits->cores, command->pid);
    return true;
}

/* Takes the next report: 1 if it is ready, 0 if the link has closed, -1 if it has failed. */
static int hear(struct command *command, struct message *report, struct error *error)
{
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    int heard = channel_receive(command->link, report, handles);
    auto_fd network = handles[HANDLE_NETWORK];
    if (handles[HANDLE_NOTIFIER] >= 0)
        command->notifier = handles[HANDLE_NOTIFIER];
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

bool command_await(struct command *command, struct error *error)
{
    struct message report;
    int heard = hear(command, &report, error);
    return heard > 0 ||
           (heard == 0 && fail(error, "the command's process was killed as it started"));
}

bool command_release(struct command *command, struct result *outcome)
{
    struct message report;
    int heard;
    channel_send(command->link, &(struct message){.type = ORDER_PROCEED});
    /* The link closes on exec. */
    do
        heard = hear(command, &report, &outcome->error);
    while (heard > 0);
    fd_close(&command->link);
    const struct jail *jail = command->jail;
    if (heard < 0 && report.type == REPORT_NO_EXEC)
        exec_explain(jail->argv[0], jail->plan.cwd, jail->plan.search_path, report.number, outcome);
    if (heard < 0 && jail->engine)
        outcome->status = STATUS_ERROR;
    return heard == 0;
}
