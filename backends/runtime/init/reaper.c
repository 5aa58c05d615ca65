/* The loop of a pid namespace's first process. */
#include "backends/runtime/init/reaper.h"

#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/base/processes.h"
#include "backends/runtime/init/process.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* What the command has left running gets this long to finish, as a process substitution will. */
#define LINGER (50 * MILLISECOND)
/* While it is visibly at work, it gets up to this long. */
#define LONGEST_LINGER SECOND

struct progress {
    bool ended;     /* the command has, with `status` */
    bool stopped;   /* and the supervisor has been told */
    bool other_job; /* has the terminal, likewise */
    bool halted;
    int status;
    uint64_t last_tasks;
    uint64_t ended_by_bx;
    int64_t ended_at, term_at, kill_at, last_resort;
};

/* The supervisor enforces the timeout. Since it can be stopped, init has a later deadline too. */
static void start_clock(const struct reaper *reaper, struct progress *progress)
{
    progress->last_resort =
        reaper->timeout_ms == NO_LIMIT
            ? NEVER
            : clock_now() + (int64_t)reaper->timeout_ms * MILLISECOND + 2 * GRACE;
}

/* With `only_busy`, only those that are running or waiting for a disk. */
static uint64_t count_processes(bool only_busy)
{
    uint64_t count = 0;
    auto_dir proc = dir_open(AT_FDCWD, "/proc");
    for (int process = -1; processes_next(proc, &process);) {
        char stat[128];
        const char *state = only_busy && file_read_start(process, "stat", stat, sizeof stat)
                                ? strrchr(stat, ')')
                                : NULL;
        count += !only_busy || (state && state[1] && (state[2] == 'R' || state[2] == 'D'));
    }
    return count;
}

/* Returns whether any process is left. */
static bool reap(struct reaper *reaper, struct progress *progress)
{
    int status;
    pid_t child;
    bool just_ended = false;
    while ((child = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
        if (WIFSTOPPED(status)) {
            if (child == reaper->command && !progress->ended && reaper->terminal < 0 &&
                !reaper->background)
                channel_offer(reaper->channel, &(struct message){.type = REPORT_STOPPED,
                                                                 .number = WSTOPSIG(status)});
        } else if (child == reaper->command && !progress->ended) {
            progress->ended = just_ended = true;
            progress->status = status;
            progress->last_tasks = 1;
        } else {
            progress->last_tasks += just_ended;
        }
    }
    if (just_ended && child == 0) {
        progress->last_tasks += count_processes(false);
        progress->ended_at = clock_now();
        if (progress->kill_at == NEVER)
            progress->term_at = clock_now() + LINGER;
    }
    return child == 0;
}

/* gVisor sometimes fails to report a stop to the parent. So on a terminal, a guest's init polls the
 * command's state. */
static void look_for_stop(struct reaper *reaper, struct progress *progress)
{
    char path[32];
    char stat[128];
    snprintf(path, sizeof path, "/proc/%d/stat", reaper->command);
    const char *state =
        file_read_start(AT_FDCWD, path, stat, sizeof stat) ? strrchr(stat, ')') : NULL;
    bool stopped = !progress->ended && state && text_after(state, ") T");
    if (stopped && !progress->stopped)
        channel_offer(reaper->channel,
                      &(struct message){.type = REPORT_STOPPED, .number = SIGSTOP});
    progress->stopped = stopped;
}

static void look_for_job(struct reaper *reaper, struct progress *progress)
{
    pid_t foreground = tcgetpgrp(reaper->terminal);
    bool other_job = !progress->ended && foreground > 1 && foreground != reaper->command;
    if (other_job != progress->other_job)
        channel_offer(reaper->channel,
                      &(struct message){.type = REPORT_TERMINAL,
                                        .number = other_job ? TERMINAL_OTHER_JOB : 0});
    progress->other_job = other_job;
}

static void terminate_all(struct progress *progress)
{
    kill(-1, SIGTERM);
    kill(-1, SIGCONT);
    progress->term_at = NEVER;
    progress->kill_at = MIN(progress->kill_at, clock_now() + GRACE);
}

static bool take_order(struct reaper *reaper, struct progress *progress)
{
    struct message order;
    pid_t foreground;
    if (channel_receive(reaper->channel, &order, NULL) <= 0)
        return false;
    if (order.type == ORDER_SET_TIMEOUT) {
        reaper->timeout_ms = order.timeout_ms;
        start_clock(reaper, progress);
    }
    if (order.type == ORDER_TERMINATE)
        terminate_all(progress);
    else if (order.type == ORDER_SET_WRITES_HOST)
        reaper->notifier.writes_host = order.number;
    else if (order.type == ORDER_SIGNAL_FOREGROUND &&
             (foreground = tcgetpgrp(reaper->terminal)) > 1)
        kill(-foreground, order.number);
    else if (order.type == ORDER_HALT)
        progress->halted = kill(-1, SIGKILL) == 0;
    else if (order.type == ORDER_SIGNAL_ALL)
        kill(-1, order.number);
    /* Once the command is reaped, its number may be another process's. */
    if (progress->ended || (order.type != ORDER_SIGNAL && order.type != ORDER_SIGNAL_GROUP))
        return true;
    if (order.type == ORDER_SIGNAL || kill(-reaper->command, order.number) < 0)
        kill(reaper->command, order.number);
    return true;
}

static void report(struct reaper *reaper, const struct progress *progress, struct message *finished)
{
    for_each (denial, &reaper->outcome.denials)
        channel_send_denial(reaper->channel, denial);
    struct rusage used = {0};
    getrusage(RUSAGE_CHILDREN, &used);
    *finished = process_finished(progress->status, &used);
    finished->count = progress->last_tasks;
    finished->leftovers = progress->ended_by_bx;
    if (reaper->input >= 0)
        finished->input_offset = lseek(reaper->input, 0, SEEK_CUR);
}

bool reaper_run(struct reaper *reaper, struct message *finished)
{
    struct progress progress = {.term_at = NEVER, .kill_at = NEVER};
    start_clock(reaper, &progress);
    sigset_t wanted;
    sigemptyset(&wanted);
    const int watched[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTSTP, SIGWINCH};
    for (size_t i = 0; i < (reaper->background ? COUNT_OF(watched) : 1); i++)
        sigaddset(&wanted, watched[i]);
    auto_fd signals = signalfd(-1, &wanted, SFD_NONBLOCK | SFD_CLOEXEC);
    struct pollfd waits[] = {
        {signals, POLLIN, 0}, {reaper->channel, POLLIN, 0}, {reaper->notifier.fd, POLLIN, 0}};

    while (!progress.halted && reap(reaper, &progress)) {
        int64_t now = clock_now();
        if (now >= progress.term_at && now < progress.ended_at + LONGEST_LINGER &&
            count_processes(true) > 0) {
            progress.term_at = now + LINGER;
        } else if (now >= progress.term_at) {
            progress.ended_by_bx = count_processes(false);
            terminate_all(&progress);
        }
        if (now >= progress.kill_at) {
            kill(-1, SIGKILL);
            progress.kill_at = now + LINGER;
        }
        int64_t wake = MIN(progress.last_resort, MIN(progress.term_at, progress.kill_at));
        if (reaper->terminal >= 0) {
            look_for_stop(reaper, &progress);
            if (reaper->reports_jobs)
                look_for_job(reaper, &progress);
            wake = MIN(wake, now + 2 * LINGER);
        }
        if (signals < 0 || now >= progress.last_resort ||
            (poll(waits, COUNT_OF(waits), clock_poll_timeout(wake)) < 0 && errno != EINTR))
            return false;
        struct signalfd_siginfo caught;
        if (waits[0].revents && read(signals, &caught, sizeof caught) == sizeof caught &&
            caught.ssi_signo != SIGCHLD && caught.ssi_code == SI_KERNEL)
            channel_offer(reaper->channel, &(struct message){.type = REPORT_KEYBOARD,
                                                             .number = (int)caught.ssi_signo});
        if (waits[1].revents && !take_order(reaper, &progress))
            return false;
        if (waits[2].revents & POLLIN)
            notifier_answer(&reaper->notifier, &reaper->outcome, reaper->arena);
        else if (waits[2].revents)
            waits[2].fd = -1;
    }
    report(reaper, &progress, finished);
    return true;
}
