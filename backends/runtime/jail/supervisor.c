/* The supervisor's loop. Nothing in it blocks but the one poll. */
#include "backends/runtime/jail/supervisor.h"

#include "backends/base/fd.h"
#include "backends/base/units.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

bool supervisor_open(struct supervisor *supervisor, const struct job *job, struct streams *streams,
                     struct limits *limits, struct error *error)
{
    *supervisor = (struct supervisor){.job = job,
                                      .streams = streams,
                                      .limits = limits,
                                      .channel = -1,
                                      .guest = -1,
                                      .signals = -1,
                                      .fs = {.root = -1, .disk = -1},
                                      .give_up_at = NEVER,
                                      .next_inspection = NEVER};
    channel_no_handles(supervisor->handles);
    return signals_open(supervisor, error);
}

static void show_progress(struct supervisor *supervisor)
{
    int64_t seconds = (clock_now() - supervisor->started_at) / SECOND;
    if (!supervisor->job->progress || seconds == supervisor->progress_shown)
        return;
    supervisor->progress_shown = seconds;
    dprintf(STDERR_FILENO, "\rbx: %s... %d s", supervisor->job->progress, (int)seconds);
}

/* A virtual machine holds the command to its memory, and cannot see that its files are memory. */
static void tell_of_disk(struct supervisor *supervisor, uint64_t used)
{
    uint64_t whole = used / MIB * MIB;
    if (supervisor->phase != PHASE_RUNNING || !supervisor->engine ||
        !supervisor->engine->is_machine || whole == supervisor->disk_told)
        return;
    supervisor->disk_told = whole;
    channel_offer(supervisor->guest, &(struct message){.type = ORDER_DISK_USED, .count = whole});
}

static void inspect(struct supervisor *supervisor)
{
    show_progress(supervisor);
    struct inspection inspection = limits_inspect(supervisor->limits);
    supervisor->next_inspection = inspection.next;
    tell_of_disk(supervisor, inspection.disk_bytes);
    if (inspection.out_of_memory) {
        supervisor_order(supervisor, ORDER_SIGNAL_ALL, SIGKILL);
        supervisor->give_up_at = MIN(supervisor->give_up_at, clock_now() + GRACE);
    } else if (supervisor->phase == PHASE_RUNNING &&
               (inspection.over_cpu || supervisor->throttled)) {
        /* Again each time while it is over, since a timer can send SIGCONT. */
        supervisor->throttled = inspection.over_cpu;
        supervisor_order(supervisor, ORDER_SIGNAL_ALL, inspection.over_cpu ? SIGSTOP : SIGCONT);
    }
}

static bool kill_init(const struct supervisor *supervisor)
{
    return supervisor->init > 0 ? kill(supervisor->init, SIGKILL) == 0
                                : syscall(SYS_pidfd_send_signal, supervisor->handles[HANDLE_INIT],
                                          SIGKILL, NULL, 0) == 0;
}

static bool keeps_deadline(const struct supervisor *supervisor)
{
    return !supervisor->timed_out && supervisor->phase != PHASE_HALTING;
}

static bool keep_time(struct supervisor *supervisor, struct result *result)
{
    int64_t now = clock_now();
    if (now >= supervisor->deadline && keeps_deadline(supervisor)) {
        if (supervisor->phase == PHASE_BOOTING)
            return fail(&result->error, "%s takes too long to start the sandbox",
                        supervisor->engine->name);
        if (supervisor->phase == PHASE_BUILDING)
            return fail(&result->error, "building the sandbox takes too long: a granted directory "
                                        "may be on a file system that does not answer");
        supervisor->timed_out = true;
        supervisor_order(supervisor, ORDER_TERMINATE, 0);
        supervisor->give_up_at = now + GRACE + GRACE / 2;
    }
    if (now >= supervisor->give_up_at && supervisor->phase < PHASE_DRAINING) {
        kill_init(supervisor);
        supervisor->give_up_at = NEVER;
    } else if (now >= supervisor->give_up_at) {
        supervisor->phase = PHASE_DONE;
    } else if (now >= supervisor->next_inspection) {
        inspect(supervisor);
    }
    return true;
}

static bool turn(struct supervisor *supervisor, struct result *result)
{
    enum { INIT, GUEST, SIGNALS, STREAMS };
    struct pollfd waits[STREAMS + STREAM_WAITS] = {
        [INIT] = {supervisor->channel, POLLIN, 0},
        [GUEST] = {supervisor->phase == PHASE_BOOTING && supervisor->guest < 0
                       ? supervisor->handles[HANDLE_GUEST_SOCKET]
                       : supervisor->guest,
                   POLLIN, 0},
        [SIGNALS] = {supervisor->signals, POLLIN, 0},
    };
    bool relaying = supervisor->phase != PHASE_BUILDING;
    int64_t wake = relaying ? streams_prepare(supervisor->streams, waits + STREAMS) : NEVER;
    wake = MIN(wake, MIN(supervisor->give_up_at, supervisor->next_inspection));
    wake = keeps_deadline(supervisor) ? MIN(wake, supervisor->deadline) : wake;
    if (poll(waits, relaying ? COUNT_OF(waits) : STREAMS, clock_poll_timeout(wake)) < 0 &&
        errno != EINTR)
        return fail_errno(&result->error, "cannot wait for the sandbox");
    /* A guest is heard first: of its terminal's modes before a password prompt is shown, and of the
     * outcome before its engine's end. */
    if (waits[GUEST].revents && !reports_hear_guest(supervisor, result))
        return false;
    if (relaying)
        streams_relay(supervisor->streams, waits + STREAMS);
    if (!waits[GUEST].revents && waits[INIT].revents && !reports_hear_init(supervisor, result))
        return false;
    if (waits[SIGNALS].revents && supervisor->phase != PHASE_DONE)
        signals_handle(supervisor, result);
    if (supervisor->phase == PHASE_DRAINING && streams_drain(supervisor->streams))
        supervisor->phase = PHASE_DONE;
    return supervisor->phase == PHASE_DONE || keep_time(supervisor, result);
}

bool supervisor_run(struct supervisor *supervisor, struct result *result)
{
    /* Starting is not charged to the command, but it must not hang either. */
    int64_t timeout = (int64_t)supervisor->job->policy->timeout_ms * MILLISECOND;
    supervisor->started_at = clock_now();
    supervisor->deadline =
        timeout == NO_LIMIT ? NEVER : supervisor->started_at + MAX(timeout, LONGEST_START);
    while (supervisor->phase != PHASE_DONE)
        if (!turn(supervisor, result))
            return false;
    supervisor->limits->hit[LIMIT_TIMEOUT] = supervisor->timed_out;
    return true;
}

void supervisor_close(struct supervisor *supervisor)
{
    if (supervisor->progress_shown > 0)
        dprintf(STDERR_FILENO, "\r\033[K");
    fd_close(&supervisor->channel);
    fd_close(&supervisor->guest);
    /* A keeper waits for the rest of what a parked one leaves. */
    if (supervisor->handles[HANDLE_INIT] >= 0 && !supervisor->emptied && kill_init(supervisor))
        TEMP_FAILURE_RETRY(
            poll(&(struct pollfd){supervisor->handles[HANDLE_INIT], POLLIN, 0}, 1, -1));
    for_each_in (handle, supervisor->handles)
        fd_close(handle);
    if (supervisor->init > 0 && kill_init(supervisor))
        TEMP_FAILURE_RETRY(waitpid(supervisor->init, NULL, 0));
}
