/* The supervisor's loop while a command runs. It watches the channels, the streams, signals, the
 * limits and the deadline, and blocks nowhere but in the one poll. */
#include "backends/base/fd.h"
#include "backends/base/units.h"
#include "backends/runtime/jail/internal.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

/* Most commands end before the limits need a first look. */
#define FIRST_INSPECTION (10 * MILLISECOND)

static void show_progress(struct execution *current)
{
    int64_t seconds = (clock_now() - current->started_at) / SECOND;
    if (!current->command->progress || seconds == current->progress_shown)
        return;
    current->progress_shown = seconds;
    dprintf(STDERR_FILENO, "\rbx: %s... %d s", current->command->progress, (int)seconds);
}

void jail_report_disk_usage(struct jail *jail, uint64_t used)
{
    uint64_t whole = used / MIB * MIB;
    if (!jail->engine.needs_disk_usage || whole == jail->disk_reported)
        return;
    jail->disk_reported = whole;
    channel_offer(jail->guest, &(struct message){.type = ORDER_DISK_USED, .count = whole});
}

static void inspect(struct jail *jail)
{
    struct execution *current = &jail->current;
    show_progress(current);
    struct inspection inspection = limits_inspect(&jail->limits);
    current->next_inspection = inspection.next;
    if (current->phase == PHASE_RUNNING)
        jail_report_disk_usage(jail, inspection.disk_bytes);
    if (inspection.out_of_memory) {
        jail_order(jail, ORDER_SIGNAL_ALL, SIGKILL);
        current->give_up_at = MIN(current->give_up_at, clock_now() + GRACE);
    } else if (current->phase == PHASE_RUNNING && (inspection.over_cpu || current->throttled)) {
        /* The stop is repeated while the command is over its limit, since a timer of its own can
         * send SIGCONT. */
        current->throttled = inspection.over_cpu;
        jail_order(jail, ORDER_SIGNAL_ALL, inspection.over_cpu ? SIGSTOP : SIGCONT);
    }
}

static int64_t next_deadline(const struct execution *current)
{
    return current->timed_out || current->phase == PHASE_HALTING ? NEVER : current->deadline;
}

static bool check_timers(struct jail *jail, struct error *error)
{
    struct execution *current = &jail->current;
    int64_t now = clock_now();
    if (now >= next_deadline(current)) {
        if (current->phase == PHASE_STARTING)
            return fail(error, "%s", jail_too_slow(jail));
        current->timed_out = true;
        jail_order(jail, ORDER_TERMINATE, 0);
        current->give_up_at = now + GRACE + GRACE / 2;
    }
    if (now >= current->give_up_at && current->phase < PHASE_DRAINING) {
        jail_kill_init(jail);
        current->give_up_at = NEVER;
    } else if (now >= current->give_up_at) {
        current->phase = PHASE_NONE;
    } else if (now >= current->next_inspection) {
        inspect(jail);
    }
    return true;
}

static bool turn(struct jail *jail, struct result *result)
{
    enum { INIT, GUEST, SIGNALS, LOG, STREAMS = LOG + 2 };
    struct execution *current = &jail->current;
    bool starting = current->phase == PHASE_STARTING;
    bool listening = current->phase != PHASE_DRAINING;
    struct pollfd waits[STREAMS + STREAM_WAITS] = {
        [INIT] = {listening ? jail->channel : -1, POLLIN, 0},
        [GUEST] = {listening ? jail->guest : -1, POLLIN, 0},
        [SIGNALS] = {jail->signals, POLLIN, 0},
    };
    output_prepare(&jail->log.output, waits + LOG);
    int64_t wake = streams_prepare(&current->streams, waits + STREAMS);
    wake =
        MIN(MIN(wake, next_deadline(current)), MIN(current->give_up_at, current->next_inspection));
    if (poll(waits, COUNT_OF(waits), clock_poll_timeout(wake)) < 0 && errno != EINTR)
        return fail_errno(&result->error, "cannot wait for the sandbox");
    /* A guest is heard first, so that bx knows its terminal's modes before it shows a password
     * prompt, and the command's outcome before it sees the engine end. */
    if (waits[GUEST].revents && !reports_receive_from_guest(jail, result))
        return false;
    streams_relay(&current->streams, waits + STREAMS);
    output_relay(&jail->log.output, waits + LOG);
    if (!waits[GUEST].revents && waits[INIT].revents && !reports_receive_from_init(jail, result))
        return false;
    /* REPORT_STARTED may be the next message, and then a signal is for the command. */
    bool may_have_started = starting && (waits[GUEST].revents || waits[INIT].revents);
    if (waits[SIGNALS].revents && !may_have_started)
        signals_handle(jail, result);
    if (current->phase == PHASE_DRAINING && streams_drain(&current->streams))
        current->phase = PHASE_NONE;
    return current->phase == PHASE_NONE || check_timers(jail, &result->error);
}

void jail_conclude(struct jail *jail, struct result *result)
{
    struct limits *limits = &jail->limits;
    limits->hit[LIMIT_TIMEOUT] = jail->current.timed_out;
    limits_conclude(limits, jail->current.last_tasks, result, jail->arena);
    result->workspace_mode = jail_workspace_mode(jail);
}

static bool supervise(struct jail *jail, struct result *result)
{
    struct execution *current = &jail->current;
    current->phase = PHASE_STARTING;
    current->started_at = clock_now();
    /* Whatever the timeout is: an engine can wait for ever for a part of it that has died. */
    current->deadline = current->started_at + LONGEST_START;
    current->next_inspection = current->started_at + FIRST_INSPECTION;
    while (current->phase != PHASE_NONE)
        if (!turn(jail, result))
            return false;
    if (result->status == STATUS_NOT_FOUND)
        advise_on_missing_command(jail->plan, current->command->argv[0], &result->error);
    jail_conclude(jail, result);
    return true;
}

void jail_wait(struct jail *jail, struct result *result)
{
    if (jail_await_built(jail, result)) {
        jail->used = true;
        if (!supervise(jail, result)) {
            result->status = STATUS_ERROR;
            jail->ended = true;
        }
    }
    if (jail->current.progress_shown > 0)
        dprintf(STDERR_FILENO, "\r\033[K");
    execution_close(&jail->current, result);
}
