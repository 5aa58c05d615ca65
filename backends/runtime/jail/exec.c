/* Starts one command: opens its streams, and sends them to an init along with its process. */
#include "backends/base/fd.h"
#include "backends/runtime/jail/internal.h"

#include <unistd.h>

void execution_init(struct execution *execution, struct arena *arena)
{
    *execution = (struct execution){
        .input_file = -1, .deadline = NEVER, .give_up_at = NEVER, .next_inspection = NEVER};
    streams_init(&execution->streams, arena);
}

void execution_close(struct execution *execution, struct result *result)
{
    if (!execution->command)
        return;
    streams_close(&execution->streams, result);
    fd_close(&execution->input_file);
    execution->command = NULL;
    execution->phase = PHASE_NONE;
}

/* The pipes become the command's, so that it can open /dev/stdout and its like. A guest that is not
 * their owner needs them open to others too, which is safe because a pipe has no name. */
bool jail_give_pipes(const struct jail *jail, const enum stream_kind *kinds, const int *pipes,
                     struct error *error)
{
    for (int stream = 0; stream < 3; stream++)
        if (kinds[stream] == STREAM_PIPE && (!identity_give(&jail->identity, pipes[stream], "") ||
                                             (jail->engine.needs_public_streams &&
                                              fchmod(pipes[stream], stream ? 0602 : 0604) < 0)))
            return fail_errno(error, "cannot hand the command its pipes");
    return true;
}

/* If this does not work, or the guest could not open the file, it is fed through the pipe. */
static void reopen_input(struct jail *jail)
{
    const struct input *input = &jail->current.streams.input;
    int *file = &jail->current.input_file;
    if (input->path && (!jail->engine.needs_public_streams || (input->info.st_mode & S_IROTH)))
        *file = rootfs_reopen(&jail->identity, input->path, &input->info);
    if (*file >= 0 && lseek(*file, input->start, SEEK_SET) < 0)
        fd_close(file);
}

/* The sandbox's terminal must have the caller's modes before the command can look at them. */
static bool attach_terminal(struct jail *jail, struct result *result)
{
    struct terminal *terminal = &jail->current.streams.terminal;
    if (terminal->outer < 0 || !jail->has_terminal)
        return true;
    if (!jail_await_built(jail, result))
        return false;
    /* From now on, what an engine writes there is shown to the caller. */
    if (jail->engine.logs_to_terminal)
        engine_log_close(&jail->log);
    terminal->remote.in_use = jail->engine.emulates_terminal;
    return terminal_start(terminal, jail->handles[HANDLE_TERMINAL], jail->handles[HANDLE_PROC],
                          &result->error);
}

bool jail_open_streams(struct jail *jail, const struct command *command, struct result *result)
{
    struct execution *current = &jail->current;
    struct streams *streams = &current->streams;
    execution_init(current, jail->arena);
    current->command = command;
    jail_describe(jail, result);
    streams->may_share = jail->engine.takes_caller_pipes && identity_is_root(&jail->identity);
    streams->capture_limit = jail->plan->policy->output_bytes;
    if (streams_open(streams, command, &result->error) &&
        jail_give_pipes(jail, streams->kinds, streams->inner, &result->error) &&
        attach_terminal(jail, result)) {
        reopen_input(jail);
        return true;
    }
    execution_close(current, result);
    return false;
}

/* The network's variables replace the plan's, all but the one that names the backend. */
struct strings jail_environment(const struct jail *jail)
{
    if (!jail->egress)
        return jail->plan->environment;
    struct strings environment = {0};
    for_each (assignment, &jail->plan->environment)
        vector_push(jail->arena, &environment, *assignment);
    for_each (assignment, &jail->egress->assignments)
        if (!text_after(*assignment, "BX_SANDBOX="))
            environment_assign(jail->arena, &environment, *assignment);
    return environment;
}

struct process jail_command_process(const struct jail *jail)
{
    struct process process = {.cwd = jail->plan->cwd, .environment = jail_environment(jail)};
    for (const char *const *argument = jail->current.command->argv; *argument; argument++)
        vector_push(jail->arena, &process.argv, *argument);
    process_inherit(&process, &jail->caller_mask);
    return process;
}

struct message jail_exec_order(const struct jail *jail, int flags, int *handles)
{
    const struct execution *current = &jail->current;
    const struct streams *streams = &current->streams;
    struct message order = {.number = flags | (streams->one_output ? EXEC_ONE_OUTPUT : 0) |
                                      (current->command->stream ? EXEC_STREAMED : 0),
                            .timeout_ms = jail->plan->policy->timeout_ms,
                            .input_offset = current->input_file >= 0 ? streams->input.start : -1};
    channel_no_handles(handles);
    memcpy(order.streams, streams->kinds, sizeof order.streams);
    memcpy(handles, streams->inner, sizeof streams->inner);
    if (current->input_file >= 0)
        handles[STDIN_FILENO] = current->input_file;
    return order;
}

bool jail_send_process(struct jail *jail, struct process *process, int flags, struct result *result)
{
    struct execution *current = &jail->current;
    int handles[HANDLE_COUNT];
    struct message order = jail_exec_order(jail, flags, handles);
    limits_restart_cpu(&jail->limits);
    if (!process_send(process, *jail->command_channel, &order, handles, jail->arena,
                      &result->error)) {
        execution_close(current, result);
        return false;
    }
    /* The streams must reach their end when the command closes them. */
    streams_close_inner(&current->streams);
    return true;
}

bool jail_exec(struct jail *jail, const struct command *command, struct result *result)
{
    if (!jail_open_streams(jail, command, result))
        return false;
    struct process process = jail_command_process(jail);
    return jail_send_process(jail, &process, 0, result);
}
