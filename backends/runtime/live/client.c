/* Runs one command in a live sandbox, from another process than its monitor. The streams and the
 * signals are handled as in jail/wait.c, with the monitor in the place of init. */
#include "backends/api/live.h"
#include "backends/base/fd.h"
#include "backends/runtime/live/outcome.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

/* Output may still be on its way through a process that the command has not waited for, as with
 * `> >(tee FILE)`. After this time, whatever holds the pipes counts as left in the background. */
#define LINGER (50 * MILLISECOND)
#define EMULATED_LINGER SECOND

struct call {
    struct jail jail; /* only its channel, its signals and its current command are used */
    int handles[HANDLE_COUNT];
    int64_t linger, linger_until;
};

static bool send_command(struct jail *jail, const struct live_call *wanted, struct error *error)
{
    const struct command *command = wanted->command;
    struct streams *streams = &jail->current.streams;
    struct process process = {.cwd = command->cwd ? command->cwd : "",
                              .environment = command->environment};
    int handles[HANDLE_COUNT];
    streams->capture_limit = wanted->output_bytes;
    if (!command->detached &&
        (!streams_check(command, error) || !streams_open(streams, command, error)))
        return false;
    for (const char *const *argument = command->argv; *argument; argument++)
        vector_push(jail->arena, &process.argv, *argument);
    process_inherit(&process, &jail->caller_mask);
    process_inherit_ignored(&process);
    struct message order = jail_exec_order(
        jail, (command->detached ? EXEC_DETACHED : 0) | (command->in_shell ? EXEC_IN_SHELL : 0),
        handles);
    order.modes = streams->terminal.initial;
    order.size = streams->terminal.size;
    strncpy(order.first, wanted->id, sizeof order.first - 1);
    if (!process_send(&process, jail->channel, &order, handles, jail->arena, error))
        return false;
    streams_close_inner(streams);
    return true;
}

static bool begin_running(struct call *call, const struct message *started, struct error *error)
{
    struct execution *current = &call->jail.current;
    struct terminal *terminal = &current->streams.terminal;
    int *handles = call->handles;
    if (handles[HANDLE_GUEST_SOCKET] >= 0)
        terminal_adopt_socket(terminal, handles[HANDLE_TERMINAL],
                              fd_take(&handles[HANDLE_GUEST_SOCKET]));
    else if (handles[HANDLE_TERMINAL] >= 0 &&
             !terminal_adopt(terminal, handles[HANDLE_TERMINAL], handles[HANDLE_PROC], error))
        return false;
    const uint64_t timeout_ms = call->jail.plan->policy->timeout_ms;
    call->jail.limits.watch_cpu = started->number & STARTED_THROTTLED;
    call->linger = started->number & STARTED_EMULATED ? EMULATED_LINGER : LINGER;
    terminal->reader.only_session = !(started->number & STARTED_ON_JAIL_TERMINAL);
    current->phase = PHASE_RUNNING;
    current->deadline =
        timeout_ms == NO_LIMIT ? NEVER : clock_now() + (int64_t)timeout_ms * MILLISECOND;
    terminal_command_started(terminal, call->jail.channel);
    input_start(&current->streams.input, -1);
    return true;
}

static bool begin_draining(struct call *call, const struct message *finished, struct result *result)
{
    struct jail *jail = &call->jail;
    struct execution *current = &jail->current;
    if (!outcome_read((struct packed){call->handles[HANDLE_DATA], finished->count}, result,
                      jail->arena))
        return reports_fail_malformed(&result->error);
    outcome_conclude(current, finished, result, jail->arena);
    current->phase = PHASE_DRAINING;
    /* A reader has until the deadline, as it would have had while the command waited for it. */
    current->give_up_at = MAX(current->deadline, clock_now() + GRACE);
    call->linger_until = clock_now() + call->linger;
    for_each_in (output, current->streams.outputs)
        output_note_end(output);
    return true;
}

static bool receive(struct call *call, struct result *result)
{
    struct jail *jail = &call->jail;
    struct message report;
    int heard = channel_receive(jail->channel, &report, call->handles);
    if (heard == 0)
        return fail(&result->error, "the sandbox has ended %s",
                    jail->current.phase == PHASE_RUNNING ? "while the command ran"
                                                         : "before the command could start");
    if (heard < 0)
        return reports_fail_malformed(&result->error);
    if (report.type == REPORT_STARTED)
        return begin_running(call, &report, &result->error);
    if (report.type == REPORT_FINISHED)
        return begin_draining(call, &report, result);
    if (report.type == REPORT_FAILED) {
        reports_take_error(&report, result);
        result->status = (enum status)report.number;
        jail->current.exec_failed = true;
    } else if (report.type == REPORT_STOPPED) {
        signals_command_stopped(jail, report.number);
    } else if (report.type == REPORT_TERMINAL) {
        terminal_take_report(&jail->current.streams.terminal, &report);
    }
    return true;
}

/* Output that its reader has not taken by the deadline is lost, which makes this a timeout. */
static bool is_drained(struct call *call, struct result *result)
{
    struct streams *streams = &call->jail.current.streams;
    const int64_t now = clock_now();
    if (streams_drain(streams))
        return true;
    const bool delivered = timed_writer_is_empty(&streams->terminal.screen) &&
                           output_has_paid(&streams->outputs[0]) &&
                           output_has_paid(&streams->outputs[1]);
    if (now < call->jail.current.give_up_at)
        return delivered && now >= call->linger_until;
    if (!delivered && result->status == STATUS_EXITED)
        result_hit_limit(result, call->jail.arena, LIMIT_TIMEOUT);
    return true;
}

static bool turn(struct call *call, struct result *result)
{
    enum { MONITOR, SIGNALS, STREAMS };
    struct jail *jail = &call->jail;
    struct execution *current = &jail->current;
    const enum phase phase = current->phase;
    struct pollfd waits[STREAMS + STREAM_WAITS] = {
        [MONITOR] = {phase == PHASE_DRAINING ? -1 : jail->channel, POLLIN, 0},
        [SIGNALS] = {jail->signals, POLLIN, 0}};
    int64_t wake = streams_prepare(&current->streams, waits + STREAMS);
    wake = MIN(wake, clock_now() < call->linger_until ? call->linger_until : current->give_up_at);
    if (poll(waits, COUNT_OF(waits), clock_poll_timeout(wake)) < 0 && errno != EINTR)
        return fail_errno(&result->error, "cannot wait for the sandbox");
    /* The monitor is heard first, so that a guest's modes are known before a password prompt. */
    if (waits[MONITOR].revents && !receive(call, result))
        return false;
    streams_relay(&current->streams, waits + STREAMS);
    if (waits[SIGNALS].revents && !(phase == PHASE_STARTING && waits[MONITOR].revents))
        signals_handle(jail, result);
    if (current->phase == PHASE_DRAINING && is_drained(call, result))
        current->phase = PHASE_NONE;
    return true;
}

/* What the command has left running would otherwise get a SIGPIPE for its next write. */
static void hand_over_output(struct call *call)
{
    struct streams *streams = &call->jail.current.streams;
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    handles[STDIN_FILENO] = call->handles[HANDLE_TERMINAL];
    handles[STDOUT_FILENO] = streams->outputs[0].pipe;
    handles[STDERR_FILENO] = streams->outputs[1].pipe;
    if (handles[STDIN_FILENO] >= 0 || handles[STDOUT_FILENO] >= 0 || handles[STDERR_FILENO] >= 0)
        channel_send_handles(call->jail.channel, &(struct message){.type = ORDER_KEEP_OUTPUT},
                             handles);
}

void live_exec(int connection, const struct live_call *wanted, struct arena *arena,
               struct result *result)
{
    const struct policy policy = {.timeout_ms = wanted->timeout_ms};
    const struct plan plan = {.arena = arena, .policy = &policy};
    const int64_t began = clock_now();
    struct call call = {.linger = LINGER};
    struct jail *jail = &call.jail;
    channel_no_handles(call.handles);
    jail_init(jail, &plan, NULL, NULL);
    jail->channel = connection;
    jail->current.command = wanted->command;
    jail->current.phase = PHASE_STARTING;
    bool going = signals_open(jail, &result->error) && send_command(jail, wanted, &result->error);
    while (going && jail->current.phase != PHASE_NONE)
        going = turn(&call, result);
    result->unattended =
        going && (!call.linger_until || (wanted->command->detached && !jail->current.exec_failed));
    if (!going)
        result->status = STATUS_ERROR;
    else if (call.linger_until)
        hand_over_output(&call);
    execution_close(&jail->current, result);
    channel_close_handles(call.handles);
    signals_close(jail);
    result->elapsed_us = clock_now() - began;
}

void live_confirm_end(int connection)
{
    channel_offer(connection, &(struct message){.type = ORDER_RECORDED});
}
