/* The supervisor's loop. Nothing in it blocks but the one poll. */
#include "backends/supervisor/supervisor.h"

#include "backends/base/fd.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

/* Most commands end before the walls need a first look. */
#define FIRST_INSPECTION (10 * MILLISECOND)

bool supervisor_open(struct supervisor *supervisor, const struct job *job, struct streams *streams,
                     struct walls *walls, struct error *error)
{
    *supervisor = (struct supervisor){.job = job,
                                      .streams = streams,
                                      .walls = walls,
                                      .channel = -1,
                                      .signals = -1,
                                      .give_up_at = NEVER,
                                      .next_inspection = NEVER};
    channel_no_handles(supervisor->handles);
    return signals_open(supervisor, error);
}

void supervisor_order(const struct supervisor *supervisor, enum message_type order,
                      int signal_number)
{
    channel_offer(supervisor->channel, &(struct message){.type = order, .number = signal_number});
}

static void set_deadline(struct supervisor *supervisor, int64_t at_least)
{
    int64_t timeout = (int64_t)supervisor->job->policy->timeout_ms * MILLISECOND;
    supervisor->deadline = timeout == NO_LIMIT ? NEVER : clock_now() + MAX(timeout, at_least);
}

static bool begin_running(struct supervisor *supervisor, const struct message *ready,
                          struct error *error)
{
    const int *handles = supervisor->handles;
    supervisor->phase = PHASE_RUNNING;
    supervisor->copied = ready->number;
    supervisor->walls->proc = handles[HANDLE_PROC];
    supervisor->walls->disk = handles[HANDLE_DISK];
    supervisor->next_inspection = clock_now() + FIRST_INSPECTION;
    set_deadline(supervisor, 0);
    input_start(&supervisor->streams->input, handles[HANDLE_INPUT]);
    return terminal_start(&supervisor->streams->terminal, handles[HANDLE_TERMINAL],
                          handles[HANDLE_PROC], error);
}

static void begin_draining(struct supervisor *supervisor)
{
    supervisor->phase = PHASE_DRAINING;
    supervisor->next_inspection = NEVER;
    /* A reader has until the deadline, as it would have had while the command waited for it. */
    supervisor->give_up_at = supervisor->timed_out ? clock_now() + GRACE : NEVER;
    fd_close(&supervisor->channel);
}

static void take_outcome(struct supervisor *supervisor, const struct message *finished,
                         struct result *result)
{
    int status = finished->number;
    result->status = WIFSIGNALED(status) ? STATUS_SIGNALED : STATUS_EXITED;
    result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    result->code = WEXITSTATUS(status);
    result->cpu_us = finished->cpu_us;
    result->peak_memory_bytes = finished->peak_bytes;
    supervisor->emptied = true;
    supervisor->last_tasks = finished->count;
    if (result->signal == SIGINT)
        result->interrupt = supervisor->streams->terminal.typed_interrupt ? INTERRUPT_GROUP
                            : supervisor->interrupted                     ? INTERRUPT_SELF
                                                                          : INTERRUPT_NOBODY;
    begin_draining(supervisor);
}

static bool take_failure(struct supervisor *supervisor, const struct message *failure,
                         struct result *result)
{
    error_set(&result->error, "%s", failure->first);
    error_advise(&result->error, "%s", failure->second);
    supervisor->phase = PHASE_DONE;
    if (failure->number != STATUS_NOT_FOUND && failure->number != STATUS_NOT_EXECUTABLE)
        return false;
    result->status = (enum status)failure->number;
    return true;
}

/* Init has gone without a word: it kept the deadline itself, or something killed it. */
static bool take_silence(struct supervisor *supervisor, struct result *result)
{
    if (supervisor->phase == PHASE_BUILDING)
        return fail(&result->error, "the sandbox's init ended while it was being built");
    supervisor->timed_out |= clock_now() >= supervisor->deadline;
    result->status = STATUS_SIGNALED;
    result->signal = SIGKILL;
    begin_draining(supervisor);
    return true;
}

static bool hear_init(struct supervisor *supervisor, struct result *result)
{
    struct message report;
    bool building = supervisor->phase == PHASE_BUILDING;
    int heard =
        channel_receive(supervisor->channel, &report, building ? supervisor->handles : NULL);
    if (heard == 0)
        return take_silence(supervisor, result);
    if (heard > 0 && report.type == REPORT_FAILED)
        return take_failure(supervisor, &report, result);
    if (heard < 0 || building != (report.type == REPORT_READY)) {
        error_set(&result->error, "a message from the sandbox's init did not arrive whole");
        return fail_advising(&result->error, "bx may be short of descriptors; see: ulimit -n");
    }
    if (building)
        return begin_running(supervisor, &report, &result->error);
    if (report.type == REPORT_FINISHED)
        take_outcome(supervisor, &report, result);
    else if (report.type == REPORT_STOPPED)
        signals_command_stopped(supervisor, report.number);
    else if (report.type == REPORT_DENIED)
        result_deny(result, supervisor->job->arena,
                    (struct denial){"syscall", report.first, *report.second ? report.second : NULL,
                                    report.count, report.number != 0});
    return true;
}

static void inspect(struct supervisor *supervisor)
{
    struct inspection inspection = walls_inspect(supervisor->walls);
    supervisor->next_inspection = inspection.next;
    if (inspection.out_of_memory) {
        supervisor_order(supervisor, ORDER_SIGNAL_ALL, SIGKILL);
        supervisor->give_up_at = MIN(supervisor->give_up_at, clock_now() + GRACE);
    } else if (inspection.over_cpu || supervisor->throttled) {
        /* Again each time while it is over, since a timer can send SIGCONT. */
        supervisor->throttled = inspection.over_cpu;
        supervisor_order(supervisor, ORDER_SIGNAL_ALL, inspection.over_cpu ? SIGSTOP : SIGCONT);
    }
}

static bool keep_time(struct supervisor *supervisor, struct result *result)
{
    int64_t now = clock_now();
    if (now >= supervisor->deadline && !supervisor->timed_out) {
        if (supervisor->phase == PHASE_BUILDING)
            return fail(&result->error, "building the sandbox takes too long: a granted directory "
                                        "may be on a file system that does not answer");
        supervisor->timed_out = true;
        supervisor_order(supervisor, ORDER_TERMINATE, 0);
        supervisor->give_up_at = now + GRACE + GRACE / 2;
    }
    if (now >= supervisor->give_up_at && supervisor->phase == PHASE_RUNNING) {
        kill(supervisor->init, SIGKILL);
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
    struct pollfd waits[2 + STREAM_WAITS] = {{supervisor->channel, POLLIN, 0},
                                             {supervisor->signals, POLLIN, 0}};
    bool relaying = supervisor->phase != PHASE_BUILDING;
    int64_t wake = relaying ? streams_prepare(supervisor->streams, waits + 2) : NEVER;
    wake = MIN(wake, MIN(supervisor->give_up_at, supervisor->next_inspection));
    wake = supervisor->timed_out ? wake : MIN(wake, supervisor->deadline);
    if (poll(waits, relaying ? COUNT_OF(waits) : 2, clock_poll_timeout(wake)) < 0 && errno != EINTR)
        return fail_errno(&result->error, "cannot wait for the sandbox");
    if (relaying)
        streams_relay(supervisor->streams, waits + 2);
    if (waits[0].revents && !hear_init(supervisor, result))
        return false;
    if (waits[1].revents && supervisor->phase != PHASE_DONE)
        signals_handle(supervisor, result);
    if (supervisor->phase == PHASE_DRAINING && streams_drain(supervisor->streams))
        supervisor->phase = PHASE_DONE;
    return supervisor->phase == PHASE_DONE || keep_time(supervisor, result);
}

bool supervisor_run(struct supervisor *supervisor, struct result *result)
{
    /* Building is not charged to the command, but it must not hang either. */
    set_deadline(supervisor, 60 * SECOND);
    while (supervisor->phase != PHASE_DONE)
        if (!turn(supervisor, result))
            return false;
    supervisor->walls->hit[WALL_TIMEOUT] = supervisor->timed_out;
    return true;
}

void supervisor_close(struct supervisor *supervisor)
{
    fd_close(&supervisor->channel);
    for_each_in (handle, supervisor->handles)
        fd_close(handle);
    if (supervisor->init > 0 && kill(supervisor->init, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(supervisor->init, NULL, 0));
}
