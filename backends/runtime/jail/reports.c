/* What the supervisor makes of messages from the jail's init, and from a guest's. The guest's are
 * hostile: it is believed about the command's outcome, and about nothing else. */
#include "backends/base/fd.h"
#include "backends/runtime/jail/exec.h"
#include "backends/runtime/jail/supervisor.h"
#include "backends/runtime/limits/usage.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Most commands end before the walls need a first look. */
#define FIRST_INSPECTION (10 * MILLISECOND)

static bool has_guest(const struct supervisor *supervisor)
{
    return supervisor->engine && supervisor->engine->has_guest;
}

static bool has_machine(const struct supervisor *supervisor)
{
    return supervisor->engine && supervisor->engine->is_machine;
}

void supervisor_order(const struct supervisor *supervisor, enum message_type order,
                      int signal_number)
{
    /* runsc runs its guest's threads by ptrace, and fails if they are stopped behind its back. QEMU
     * can be, so its guest has no say in it. */
    bool to_jail =
        !has_guest(supervisor) ||
        (order == ORDER_SIGNAL_ALL && (signal_number == SIGKILL || has_machine(supervisor)));
    channel_offer(to_jail ? supervisor->channel : supervisor->guest,
                  &(struct message){.type = order, .number = signal_number});
}

static void drop_guest(struct supervisor *supervisor)
{
    fd_close(&supervisor->guest);
    supervisor->streams->terminal.remote.channel = -1;
}

static void begin_running(struct supervisor *supervisor)
{
    int64_t timeout = (int64_t)supervisor->job->policy->timeout_ms * MILLISECOND;
    supervisor->phase = PHASE_RUNNING;
    supervisor->deadline = timeout == NO_LIMIT ? NEVER : clock_now() + timeout;
    supervisor->streams->terminal.remote.channel = supervisor->guest;
    input_start(&supervisor->streams->input, supervisor->handles[HANDLE_INPUT]);
}

/* It may wait long for its input, and nothing runs yet that a signal could be passed on to. */
static bool set_stage(struct supervisor *supervisor, struct error *error)
{
    struct run_hooks *hooks = supervisor->job->hooks;
    struct sandbox_fs *fs = &supervisor->fs;
    int64_t began = clock_now();
    sigset_t blocked;
    fs->root = fd_take(&supervisor->handles[HANDLE_ROOT]);
    if ((fs->disk = fcntl(supervisor->handles[HANDLE_DISK], F_DUPFD_CLOEXEC, 3)) < 0)
        return fail_errno(error, "cannot hold on to the sandbox's files");
    sigprocmask(SIG_SETMASK, &supervisor->caller_mask, &blocked);
    supervisor->staged = hooks->before(hooks, fs, error);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    if (supervisor->deadline != NEVER)
        supervisor->deadline += clock_now() - began;
    if (supervisor->staged && supervisor->handles[HANDLE_INIT] < 0)
        channel_send(supervisor->channel, &(struct message){.type = ORDER_PROCEED});
    return supervisor->staged;
}

static bool take_jail(struct supervisor *supervisor, const struct message *ready,
                      struct result *result)
{
    struct error *error = &result->error;
    const int *handles = supervisor->handles;
    supervisor->copied = ready->number;
    if (supervisor->job->hooks && !set_stage(supervisor, error))
        return false;
    if (supervisor->job->hooks)
        result_lap(result, "copy");
    supervisor->limits->proc = handles[HANDLE_PROC];
    supervisor->limits->sized = &handles[HANDLE_TMPFS];
    supervisor->limits->disk = handles[HANDLE_DISK];
    supervisor->next_inspection = clock_now() + FIRST_INSPECTION;
    supervisor->phase = PHASE_BOOTING;
    /* Whatever the timeout: runsc can wait for ever for a part of it that has died. */
    supervisor->deadline = clock_now() + LONGEST_START;
    supervisor->streams->terminal.remote.in_use = has_machine(supervisor);
    /* A terminal that the caller does not see carries only the engine's complaints. */
    if (supervisor->streams->terminal.outer < 0 && handles[HANDLE_TERMINAL] >= 0)
        streams_take_log(supervisor->streams, handles[HANDLE_TERMINAL]);
    if (!has_guest(supervisor))
        begin_running(supervisor);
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
    drop_guest(supervisor);
}

static void take_outcome(struct supervisor *supervisor, const struct message *finished,
                         struct result *result)
{
    int status = finished->number;
    result_lap(result, "command");
    result->status = WIFSIGNALED(status) ? STATUS_SIGNALED : STATUS_EXITED;
    result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    result->code = WEXITSTATUS(status);
    result->ended_processes = MIN(finished->leftovers, INT32_MAX);
    supervisor->last_tasks = finished->count;
    if (result->signal == SIGINT)
        result->interrupt = supervisor->streams->terminal.typed_interrupt ? INTERRUPT_GROUP
                            : supervisor->interrupted                     ? INTERRUPT_SELF
                                                                          : INTERRUPT_NOBODY;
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

/* The engine has gone before its guest reported. Only a wall, or a fault, does that. */
static void blame_engine(struct supervisor *supervisor, struct result *result)
{
    const char *said = streams_read_log(supervisor->streams);
    result->status = STATUS_ERROR;
    error_set(&result->error, "%s %s%s%s", supervisor->engine->name,
              supervisor->phase == PHASE_BOOTING ? "could not start the sandbox"
                                                 : "failed while the command ran",
              *said ? ": " : "", said);
    error_advise(&result->error, "`bx doctor` shows whether it works here");
}

/* `finished` is NULL if init has gone without a word: it kept the deadline, or was killed. */
static void take_end(struct supervisor *supervisor, const struct message *finished,
                     struct result *result)
{
    if (finished) {
        supervisor->emptied = true;
        result->cpu_us = MAX(result->cpu_us, finished->cpu_us);
        result->peak_memory_bytes = MAX(result->peak_memory_bytes, finished->peak_bytes);
    }
    if (supervisor->phase != PHASE_HALTING) {
        supervisor->timed_out |=
            !finished && supervisor->phase == PHASE_RUNNING && clock_now() >= supervisor->deadline;
        take_outcome(supervisor, finished ? finished : &(struct message){.number = SIGKILL},
                     result);
        if (has_guest(supervisor)) {
            supervisor->last_tasks = 0;
            blame_engine(supervisor, result);
        }
    }
    streams_launched(supervisor->streams, false);
    begin_draining(supervisor);
}

bool reports_hear_init(struct supervisor *supervisor, struct result *result)
{
    struct message report;
    bool building = supervisor->phase == PHASE_BUILDING;
    int heard =
        channel_receive(supervisor->channel, &report, building ? supervisor->handles : NULL);
    if (heard == 0 && building)
        return fail(&result->error, "the sandbox's init ended while it was being built");
    if (heard > 0 && report.type == REPORT_FAILED)
        return take_failure(supervisor, &report, result);
    if (heard < 0 || building != (report.type == REPORT_READY)) {
        error_set(&result->error, "a message from the sandbox's init did not arrive whole");
        return fail_advising(&result->error, "bx may be short of descriptors; see: ulimit -n");
    }
    if (building) {
        result_lap(result, "build");
        return take_jail(supervisor, &report, result);
    }
    if (heard == 0 || report.type == REPORT_FINISHED)
        take_end(supervisor, heard ? &report : NULL, result);
    else if (report.type == REPORT_KEYBOARD)
        supervisor_order(supervisor, ORDER_SIGNAL_FOREGROUND, report.number);
    else if (report.type == REPORT_STOPPED && !has_guest(supervisor))
        signals_command_stopped(supervisor, report.number);
    else if (report.type == REPORT_DENIED)
        result_deny(result, supervisor->job->arena,
                    (struct denial){"syscall", report.first, *report.second ? report.second : NULL,
                                    report.count, report.number != 0, NULL});
    return true;
}

static bool release_guest(struct supervisor *supervisor, struct error *error)
{
    const struct streams *streams = supervisor->streams;
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    struct message order = {.type = ORDER_PROCEED,
                            .input_offset = -1,
                            .number = exec_skip_in_path(supervisor->handles[HANDLE_ROOT],
                                                        supervisor->job->argv[0],
                                                        supervisor->fs.plan->environment.items)};
    for (int stream = 2; stream >= 0; stream--) {
        handles[stream] = streams->inner[stream];
        order.count = order.count << CHAR_BIT | streams->kinds[stream];
    }
    if (supervisor->handles[HANDLE_INPUT] >= 0) {
        handles[0] = supervisor->handles[HANDLE_INPUT];
        order.input_offset = streams->input.start;
    }
    handles[HANDLE_GUEST_JOB] = supervisor->engine->guest_job;
    if (supervisor->guest < 0 || !channel_send_handles(supervisor->guest, &order, handles))
        return fail_errno(error, "cannot give the guest its job");
    streams_launched(supervisor->streams, false);
    return true;
}

/* The first caller is the guest's init, since nothing else runs there yet. Nobody gets a second
 * call. */
static bool welcome_guest(struct supervisor *supervisor, struct error *error)
{
    supervisor->guest =
        accept4(supervisor->handles[HANDLE_GUEST_SOCKET], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    fd_close(&supervisor->handles[HANDLE_GUEST_SOCKET]);
    return release_guest(supervisor, error);
}

bool reports_take_parked(struct supervisor *supervisor, const struct message *ready,
                         struct result *result)
{
    result_lap(result, "boot");
    return take_jail(supervisor, ready, result) && release_guest(supervisor, &result->error);
}

/* An engine takes longer to shut down than to be killed, and has nothing left to do. */
static void halt_engine(struct supervisor *supervisor, struct result *result)
{
    const struct job *job = supervisor->job;
    drop_guest(supervisor);
    /* Its files are read only once every process is gone. */
    if (supervisor->handles[HANDLE_INIT] >= 0 && !job->hooks) {
        struct usage usage =
            job->capture ? usage_measure(supervisor->limits->proc, USAGE_CPU) : (struct usage){0};
        result->cpu_us = usage.cpu_us;
        result->peak_memory_bytes = usage.private_bytes + usage.shared_bytes;
        channel_offer(supervisor->channel, &(struct message){.type = ORDER_HALT});
    } else {
        supervisor_order(supervisor, ORDER_SIGNAL_ALL, SIGKILL);
    }
    supervisor->phase = PHASE_HALTING;
    supervisor->throttled = false;
    supervisor->next_inspection = NEVER;
}

bool reports_hear_guest(struct supervisor *supervisor, struct result *result)
{
    if (supervisor->guest < 0)
        return welcome_guest(supervisor, &result->error);
    struct message report;
    int heard = channel_receive(supervisor->guest, &report, NULL);
    if (heard <= 0) {
        /* The engine is on its way out, and is given a moment to say why. */
        drop_guest(supervisor);
        if (supervisor->give_up_at == NEVER)
            supervisor->give_up_at = clock_now() + GRACE;
    } else if (report.type == REPORT_FAILED) {
        return take_failure(supervisor, &report, result);
    } else if (supervisor->phase == PHASE_BOOTING && report.type == REPORT_READY) {
        result_lap(result, "boot");
        channel_offer(supervisor->channel, &(struct message){.type = ORDER_PROCEED});
        begin_running(supervisor);
    } else if (supervisor->phase == PHASE_RUNNING && report.type == REPORT_FINISHED) {
        take_outcome(supervisor, &report, result);
        if (report.input_offset >= 0)
            lseek(supervisor->handles[HANDLE_INPUT], report.input_offset, SEEK_SET);
        supervisor->limits->guest_hits = report.limits_hit;
        limits_inspect(supervisor->limits);
        halt_engine(supervisor, result);
    } else if (supervisor->phase == PHASE_RUNNING && report.type == REPORT_STOPPED) {
        signals_command_stopped(supervisor, report.number);
    } else if (report.type == REPORT_TERMINAL) {
        terminal_take_news(&supervisor->streams->terminal, &report);
    }
    return true;
}
