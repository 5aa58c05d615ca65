/* What the supervisor does with messages from the jail's init, and from a guest's. A guest is
 * hostile: it is believed about the command's outcome, and about nothing else. */
#include "backends/base/fd.h"
#include "backends/runtime/jail/internal.h"
#include "backends/runtime/limits/usage.h"

#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

void jail_order(const struct jail *jail, enum message_type order, int signal_number)
{
    /* Wherever it is possible, a guest has no say in being killed or stopped. */
    bool to_jail =
        order == ORDER_SIGNAL_ALL && (signal_number == SIGKILL || !jail->engine.cannot_be_stopped);
    channel_offer(to_jail ? jail->channel : *jail->command_channel,
                  &(struct message){.type = order, .number = signal_number});
}

static void drop_guest(struct jail *jail)
{
    fd_close(&jail->guest);
    jail->current.streams.terminal.remote.channel = -1;
}

static void begin_running(struct jail *jail)
{
    struct execution *current = &jail->current;
    int64_t timeout = (int64_t)jail->plan->policy->timeout_ms * MILLISECOND;
    current->phase = PHASE_RUNNING;
    current->deadline = timeout == NO_LIMIT ? NEVER : clock_now() + timeout;
    terminal_command_started(&current->streams.terminal, jail->guest);
    input_start(&current->streams.input, current->input_file);
}

static void begin_draining(struct execution *current)
{
    current->phase = PHASE_DRAINING;
    current->next_inspection = NEVER;
    /* A reader has until the deadline, as it would have had while the command waited for it. */
    current->give_up_at = current->timed_out ? clock_now() + GRACE : NEVER;
}

void reports_take_outcome(struct execution *current, const struct message *finished,
                          struct result *result)
{
    int status = finished->number;
    result_lap(result, "command");
    if (current->exec_failed)
        return;
    result->status = WIFSIGNALED(status) ? STATUS_SIGNALED : STATUS_EXITED;
    result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    result->code = WEXITSTATUS(status);
    result->ended_processes = MIN(finished->leftovers, INT32_MAX);
    current->last_tasks = finished->count;
    if (result->signal == SIGINT)
        result->interrupt = current->streams.terminal.typed_interrupt ? INTERRUPT_GROUP
                            : current->interrupted                    ? INTERRUPT_SELF
                                                                      : INTERRUPT_NOBODY;
}

void reports_take_error(const struct message *failure, struct result *result)
{
    error_set(&result->error, "%s", failure->first);
    error_advise(&result->error, "%s", failure->second);
}

bool reports_fail_malformed(struct error *error)
{
    error_set(error, "a message from the sandbox's init did not arrive whole");
    return fail_advising(error, "bx may be short of descriptors; see: ulimit -n");
}

/* A program that cannot be executed does no harm to the sandbox, and REPORT_FINISHED follows. */
static bool take_failure(struct jail *jail, const struct message *failure, struct result *result)
{
    reports_take_error(failure, result);
    if (failure->number != STATUS_NOT_FOUND && failure->number != STATUS_NOT_EXECUTABLE)
        return false;
    result->status = (enum status)failure->number;
    return jail->current.exec_failed = true;
}

/* The engine has ended before its guest reported. Only a limit or a fault does that. */
static void blame_engine(struct jail *jail, struct result *result)
{
    const char *log = engine_log_text(&jail->log);
    result->status = STATUS_ERROR;
    error_set(&result->error, "%s %s%s%s", jail->engine.name,
              jail->current.phase < PHASE_RUNNING ? "could not start the sandbox"
                                                  : "failed while the command ran",
              *log ? ": " : "", log);
    error_advise(&result->error, "`bx doctor` shows whether it works here");
}

/* The process that the jail's init had started has ended. `finished` is NULL if init itself has
 * gone without a report: it has enforced the deadline, or it was killed. */
static void take_end(struct jail *jail, const struct message *finished, struct result *result)
{
    struct execution *current = &jail->current;
    bool was_engine = jail->command_channel != &jail->channel;
    if (finished) {
        jail->emptied = true;
        result->cpu_us = MAX(result->cpu_us, finished->cpu_us);
        result->peak_memory_bytes = MAX(result->peak_memory_bytes, finished->peak_bytes);
    }
    if (current->phase != PHASE_HALTING) {
        current->timed_out |=
            !finished && current->phase == PHASE_RUNNING && clock_now() >= current->deadline;
        reports_take_outcome(current, finished ? finished : &(struct message){.number = SIGKILL},
                             result);
        if (was_engine) {
            current->last_tasks = 0;
            blame_engine(jail, result);
        }
    }
    jail->ended = true;
    drop_guest(jail);
    if (current->phase != PHASE_NONE)
        begin_draining(current);
}

bool reports_receive_from_init(struct jail *jail, struct result *result)
{
    struct message report;
    int heard = channel_receive(jail->channel, &report, NULL);
    if (heard < 0)
        return reports_fail_malformed(&result->error);
    if (heard == 0 || report.type == REPORT_FINISHED)
        take_end(jail, heard ? &report : NULL, result);
    else if (report.type == REPORT_FAILED)
        return take_failure(jail, &report, result);
    else if (report.type == REPORT_STARTED)
        begin_running(jail);
    else if (report.type == REPORT_KEYBOARD && jail->current.phase == PHASE_RUNNING)
        jail_order(jail, ORDER_SIGNAL_FOREGROUND, report.number);
    else if (report.type == REPORT_STOPPED)
        signals_command_stopped(jail, report.number);
    else if (report.type == REPORT_DENIED)
        result_deny(result, jail->arena,
                    (struct denial){"syscall", report.first, *report.second ? report.second : NULL,
                                    report.count, report.number != 0, NULL});
    return true;
}

/* For when the jail's init will not report what its children have used. */
static void measure_usage(const struct jail *jail, struct result *result)
{
    struct usage usage = usage_measure(jail->limits.proc, USAGE_CPU);
    result->cpu_us = usage.cpu_us;
    result->peak_memory_bytes = usage.private_bytes + usage.shared_bytes;
}

/* An engine takes longer to shut down than to be killed, and has nothing left to do. */
static void halt_engine(struct jail *jail, struct result *result)
{
    struct execution *current = &jail->current;
    drop_guest(jail);
    /* If init is another's child, bx need not wait for the processes to go, unless a hook is to
     * read their files. */
    if (jail->handles[HANDLE_INIT] >= 0 && !jail->options->hooks) {
        if (current->command->capture)
            measure_usage(jail, result);
        channel_offer(jail->channel, &(struct message){.type = ORDER_HALT});
    } else {
        jail_order(jail, ORDER_SIGNAL_ALL, SIGKILL);
    }
    current->phase = PHASE_HALTING;
    current->throttled = false;
    current->next_inspection = NEVER;
}

static void take_guest_outcome(struct jail *jail, const struct message *finished,
                               struct result *result)
{
    reports_take_outcome(&jail->current, finished, result);
    if (finished->input_offset >= 0)
        lseek(jail->current.input_file, finished->input_offset, SEEK_SET);
    jail->limits.guest_hits = finished->limits_hit;
    limits_inspect(&jail->limits);
    halt_engine(jail, result);
}

bool reports_receive_from_guest(struct jail *jail, struct result *result)
{
    struct execution *current = &jail->current;
    struct message report;
    if (channel_receive(jail->guest, &report, NULL) <= 0) {
        /* The engine is about to end, and is given a moment to say why. */
        drop_guest(jail);
        if (current->give_up_at == NEVER)
            current->give_up_at = clock_now() + GRACE;
    } else if (report.type == REPORT_FAILED) {
        return take_failure(jail, &report, result);
    } else if (current->phase == PHASE_STARTING && report.type == REPORT_STARTED) {
        result_lap(result, "boot");
        channel_offer(jail->channel,
                      &(struct message){.type = ORDER_SET_TIMEOUT,
                                        .timeout_ms = jail->plan->policy->timeout_ms});
        begin_running(jail);
    } else if (current->phase == PHASE_RUNNING && report.type == REPORT_FINISHED) {
        take_guest_outcome(jail, &report, result);
    } else if (current->phase == PHASE_RUNNING && report.type == REPORT_STOPPED) {
        signals_command_stopped(jail, report.number);
    } else if (report.type == REPORT_TERMINAL) {
        terminal_take_report(&current->streams.terminal, &report);
    }
    return true;
}
