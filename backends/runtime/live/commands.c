/* Passes a client's command and its later orders on to init, and enforces its timeout. A client
 * chooses the arguments, the directory, further variables and the streams, and nothing else. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/live/internal.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

/* An init that has not ended a command this long after it was told to is hung, or hostile. */
#define LONGEST_END (20 * SECOND)

static void complete_process(const struct monitor *monitor, struct process *process, int flags,
                             struct arena *arena)
{
    const struct plan *plan = monitor->jail->plan;
    const struct strings added = process->environment;
    const char *cwd = text_after(process->cwd, "~");
    process->cwd = cwd && strchr("/", *cwd) ? text_format(arena, "%s%s", plan->home, cwd)
                   : *process->cwd          ? path_join(arena, plan->cwd, process->cwd)
                                            : plan->cwd;
    process->environment = (struct strings){0};
    for_each (assignment, &monitor->environment)
        vector_push(arena, &process->environment, *assignment);
    for_each (assignment, &added)
        if (strchr(*assignment, '=') && !text_after(*assignment, "BX_SANDBOX="))
            environment_assign(arena, &process->environment, *assignment);
    process->filter = monitor->filter;
    process->settings.path_skip = 0;
    if (monitor_has_guest(monitor) && !(flags & EXEC_IN_SHELL))
        process_skip_in_path(process, monitor->jail->handles[HANDLE_ROOT]);
}

/* Both of its outputs become one pipe to the log. */
static bool open_detached(struct monitor *monitor, struct message *order, int *handles,
                          struct error *error)
{
    int ends[2];
    channel_close_handles(handles);
    order->streams[0] = STREAM_NULL;
    order->streams[1] = order->streams[2] = STREAM_PIPE;
    order->number = (order->number & ~EXEC_STREAMED) | EXEC_ONE_OUTPUT;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    handles[STDOUT_FILENO] = ends[1];
    handles[STDERR_FILENO] = fcntl(ends[1], F_DUPFD_CLOEXEC, 3);
    return log_add(&monitor->log, ends[0], error);
}

static bool open_streams(struct monitor *monitor, struct client *client, struct message *order,
                         int *handles, struct error *error)
{
    for (int handle = 3; handle < HANDLE_COUNT; handle++)
        fd_close(&handles[handle]);
    return (!client->detached || open_detached(monitor, order, handles, error)) &&
           jail_give_pipes(monitor->jail, order->streams, handles, error) &&
           (!order_uses_terminal(order) || terminal_choose(monitor, client, order, handles, error));
}

static bool send_to_init(struct monitor *monitor, struct client *client, struct message *order,
                         int *handles, struct error *error)
{
    struct process process;
    if (!process_read(&process, order, handles, &client->arena, error))
        return false;
    client->argv = process.argv;
    /* The text for the lasting shell can hold the values of variables. */
    client->logged_argv = process.argv.items + ((order->number & EXEC_IN_SHELL) != 0);
    if (monitor->end.reason != END_NONE)
        return fail(error, "the sandbox is stopping");
    if (!refresh_check(monitor, client, error))
        return false;
    struct message passed = {.command = client->command,
                             .number =
                                 order->number & (EXEC_ONE_OUTPUT | EXEC_STREAMED | EXEC_IN_SHELL),
                             .input_offset = -1,
                             .modes = order->modes,
                             .size = order->size};
    memcpy(passed.streams, order->streams, sizeof passed.streams);
    complete_process(monitor, &process, passed.number, &client->arena);
    if (!open_streams(monitor, client, &passed, handles, error))
        return false;
    if (monitor->running == 1 && monitor->jail->egress)
        egress_make_room(monitor->jail->egress);
    counters_read(monitor, &client->before, &client->arena);
    bool sent = process_send(&process, *monitor->jail->command_channel, &passed, handles,
                             &client->arena, error);
    handles[HANDLE_DATA] = -1;
    return sent;
}

void command_send(struct monitor *monitor, struct client *client, struct message *order,
                  int *handles)
{
    struct result *result = &client->result;
    struct live_hooks *hooks = monitor->options.hooks;
    const uint32_t previous = monitor->last_command;
    monitor->commands++;
    monitor->running++;
    /* 0 stands for the sandbox itself. */
    client->command = monitor->last_command = MAX(previous + 1, 1);
    client->state = CLIENT_RUNNING;
    client->id = text_format(&client->arena, "%.32s", order->first);
    client->detached = order->number & EXEC_DETACHED;
    client->is_interactive = !client->detached && order->streams[0] == STREAM_TERMINAL;
    client->timeout_ms = MIN(order->timeout_ms, (uint64_t)(NEVER / SECOND));
    client->began = clock_now();
    client->deadline = client->timeout_ms == NO_LIMIT
                           ? NEVER
                           : client->began + (int64_t)client->timeout_ms * MILLISECOND;
    client->give_up_at = NEVER;
    hooks->job_is_sent(hooks, (uintptr_t)client, client->detached,
                       monitor->refresh.state.flags.has_stale);
    if (send_to_init(monitor, client, order, handles, &result->error)) {
        monitor->empty = monitor->resting = false;
        inspect_soon(monitor);
        return;
    }
    monitor->last_command = previous;
    client->failed = true;
    channel_send_failure(client->socket, STATUS_ERROR, &result->error);
    reports_finish(monitor, client, &(struct message){.type = REPORT_FINISHED});
}

void command_order(const struct monitor *monitor, const struct client *client,
                   struct message *order)
{
    order->command = client->command;
    if (order->type == ORDER_SIGNAL || order->type == ORDER_SIGNAL_GROUP ||
        order->type == ORDER_SIGNAL_ALL || order->type == ORDER_RESIZE ||
        order->type == ORDER_SHOW_TERMINAL)
        channel_send(*monitor->jail->command_channel, order);
}

bool commands_are_interactive(const struct monitor *monitor)
{
    for (const struct client *client = monitor->clients; client; client = client->next)
        if (client->state == CLIENT_RUNNING && client->is_interactive)
            return true;
    return false;
}

int64_t command_advance(struct monitor *monitor, struct client *client)
{
    const int channel = *monitor->jail->command_channel;
    const int64_t now = clock_now();
    if (!client->must_end && now >= client->deadline) {
        client->must_end = true;
        client->limits_hit |= 1U << LIMIT_TIMEOUT;
    }
    if (!client->must_end)
        return client->deadline;
    client->give_up_at = MIN(client->give_up_at, now + LONGEST_END);
    if (!client->told_to_end && channel_has_room(channel))
        client->told_to_end = channel_send(
            channel, &(struct message){.type = ORDER_TERMINATE, .command = client->command});
    if (now >= client->give_up_at)
        monitor_fail(monitor, "the sandbox's init does not answer");
    return client->give_up_at;
}
