/* The monitor's loop, and the sandbox's beginning and end. */
#include "backends/base/fd.h"
#include "backends/runtime/guest/host.h"
#include "backends/runtime/limits/usage.h"
#include "backends/runtime/live/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* How long the workers get to finish, once the sandbox is to end. */
#define WORKERS_GRACE (10 * SECOND)

bool channel_has_room(int channel)
{
    struct pollfd wait = {channel, POLLOUT, 0};
    return poll(&wait, 1, 0) > 0;
}

static bool await_init(struct jail *jail, struct result *result)
{
    struct message report = {0};
    channel_send(jail->channel, &(struct message){.type = ORDER_SERVE});
    if (!jail_await(jail, jail->channel, clock_now() + LONGEST_START, jail_too_slow(jail), result))
        return false;
    if (channel_receive(jail->channel, &report, NULL) > 0 && report.type == REPORT_READY)
        return true;
    if (report.type != REPORT_FAILED)
        return fail(&result->error, "the sandbox's init ended as it started");
    reports_take_error(&report, result);
    return false;
}

struct monitor *monitor_open(struct sandbox *sandbox, const struct monitor_options *options,
                             struct result *result)
{
    struct jail *jail = &sandbox->jail;
    struct monitor *monitor = arena_alloc(jail->arena, sizeof *monitor);
    *monitor = (struct monitor){.sandbox = sandbox,
                                .jail = jail,
                                .options = *options,
                                .environment = jail_environment(jail),
                                .log.file = -1,
                                .next_inspection = NEVER,
                                .unsaved_since = NEVER,
                                .checkpoint_at = NEVER};
    bool ready =
        monitor_has_guest(monitor)
            ? filter_for_guest(&monitor->filter, jail->arena, jail->plan->policy, &result->error) &&
                  guest_await_ready(jail, LONGEST_START, result)
            : await_init(jail, result);
    result->workspace_mode = jail_workspace_mode(jail);
    if (!ready || !refresh_open(monitor, &result->error))
        return NULL;
    if (fcntl(*jail->command_channel, F_SETFL, O_NONBLOCK) < 0 || !fd_raise_limit()) {
        error_set_errno(&result->error, "cannot serve the sandbox");
        return NULL;
    }
    jail->used = true;
    limits_restart_cpu(&jail->limits);
    monitor->began = clock_now();
    /* --copy-in has written files. */
    workers_note_change(monitor);
    return monitor;
}

const struct sandbox_fs *monitor_fs(const struct monitor *monitor)
{
    return &monitor->jail->fs;
}

struct live_view monitor_view(struct monitor *monitor)
{
    struct limits *limits = &monitor->jail->limits;
    struct usage usage = usage_measure(limits->proc, USAGE_QUICK);
    return (struct live_view){.fs = &monitor->jail->fs,
                              .unprotected = refresh_failure(monitor),
                              .commands = monitor->commands,
                              .running = monitor->running,
                              .empty = monitor->empty,
                              .memory_bytes = usage.private_bytes + usage.shared_bytes,
                              .disk_bytes = limits_inspect_disk(limits),
                              .idle_us = monitor->running ? 0 : clock_now() - monitor->last_used,
                              .caching_guest = -1};
}

static void signal_all(const struct monitor *monitor, int signal_number)
{
    channel_offer(*monitor->jail->command_channel,
                  &(struct message){.type = ORDER_SIGNAL_ALL, .number = signal_number});
}

void monitor_end(struct monitor *monitor, enum live_end_reason reason)
{
    if (monitor->end.reason != END_NONE)
        return;
    monitor->end.reason = reason;
    monitor->kill_at = clock_now() + GRACE;
    monitor->leave_at = monitor->kill_at + WORKERS_GRACE;
    monitor->throttled = false;
    if (monitor->empty)
        return;
    jail_order(monitor->jail, ORDER_SIGNAL_ALL, SIGCONT);
    signal_all(monitor, SIGTERM);
}

void monitor_fail(struct monitor *monitor, const char *why)
{
    struct jail *jail = monitor->jail;
    const char *log = engine_log_text(&jail->log);
    if (monitor->end.reason == END_FAILURE)
        return;
    monitor_end(monitor, END_FAILURE);
    monitor->end.reason = END_FAILURE;
    error_set(&monitor->end.error, "%s%s%s", why, *log ? ": " : "", log);
    /* Nothing is to change the files while they are saved. */
    jail_kill_init(jail);
    fd_close(&jail->guest);
    fd_close(&jail->channel);
    for (struct client *client = monitor->clients; client; client = client->next) {
        if (client->state != CLIENT_RUNNING)
            continue;
        error_set(&client->result.error, "the sandbox died while the command ran: %s",
                  monitor->end.error.message);
        channel_send_failure(client->socket, STATUS_ERROR, &client->result.error);
        client->failed = true;
        reports_finish(monitor, client, &(struct message){.type = REPORT_FINISHED});
    }
    monitor->empty = true;
}

static int64_t after(int64_t moment, uint64_t milliseconds)
{
    return milliseconds == NO_LIMIT ? NEVER : moment + (int64_t)milliseconds * MILLISECOND;
}

/* Returns when it next has something to do. */
static int64_t check_lifetime(struct monitor *monitor)
{
    const struct policy *policy = monitor->jail->plan->policy;
    const int64_t now = clock_now();
    int64_t expiry = after(monitor->began, policy->ttl_ms);
    if (policy->expires)
        expiry = MIN(expiry, now + (policy->expires - time(NULL)) * SECOND);
    int64_t idle = monitor->running > 0 || workers_are_busy(monitor)
                       ? NEVER
                       : after(monitor->last_used, policy->idle_ms);
    int64_t due = MAX(monitor->postponed ? 0 : MIN(expiry, idle), monitor->postponed_until);
    if (now >= due)
        monitor_end(monitor, monitor->postponed ? monitor->postponed
                             : now >= expiry    ? END_TTL
                                                : END_IDLE);
    if (monitor->end.reason == END_NONE)
        return due;
    if (now >= monitor->kill_at) {
        signal_all(monitor, SIGKILL);
        monitor->kill_at = NEVER;
    }
    return MIN(monitor->kill_at, monitor->leave_at);
}

static int64_t advance(struct monitor *monitor)
{
    int64_t wake = NEVER;
    for (struct client *client = monitor->clients; client; client = client->next) {
        int64_t due = client->state == CLIENT_RUNNING ? command_advance(monitor, client) : NEVER;
        wake = MIN(wake, due);
        if (client->state == CLIENT_QUEUED)
            worker_answer(monitor, client);
    }
    clients_release(monitor, false);
    const int64_t due[] = {refresh_advance(monitor), inspect_limits(monitor),
                           workers_advance(monitor), check_lifetime(monitor),
                           monitor->accept_at > clock_now() ? monitor->accept_at : NEVER};
    for_each_in (moment, due)
        wake = MIN(wake, *moment);
    return wake;
}

static void take_signal(struct monitor *monitor)
{
    struct signalfd_siginfo caught;
    if (read(monitor->jail->signals, &caught, sizeof caught) != sizeof caught)
        return;
    if (caught.ssi_signo == SIGCHLD)
        workers_reap(monitor);
    else if (caught.ssi_signo == SIGTERM || caught.ssi_signo == SIGINT ||
             caught.ssi_signo == SIGHUP)
        monitor_end(monitor, END_SIGNAL);
}

/* Under an engine, the jail's init reports the keyboard's signals and the engine's end. */
static void hear_jail(struct monitor *monitor)
{
    struct jail *jail = monitor->jail;
    struct message report;
    if (channel_receive(jail->channel, &report, NULL) <= 0 || report.type == REPORT_FINISHED ||
        report.type == REPORT_FAILED)
        monitor_fail(monitor, text_format(jail->arena, "%s has ended", jail->engine.name));
    else if (report.type == REPORT_KEYBOARD && monitor->terminal_user)
        channel_offer(jail->guest, &(struct message){.type = ORDER_SIGNAL_FOREGROUND,
                                                     .number = report.number,
                                                     .command = monitor->terminal_user->command});
}

static void turn(struct monitor *monitor, int64_t wake)
{
    enum {
        COMMANDS,
        JAIL,
        SIGNALS,
        OWNER,
        LISTENER,
        HOST,
        TERMINAL,
        ENGINE_LOG,
        LOG = ENGINE_LOG + 2
    };
    auto_arena arena = {0};
    struct jail *jail = monitor->jail;
    const size_t streams = monitor->log.count;
    const size_t count = LOG + streams + monitor->client_count;
    /* While init is behind with its orders, no client is listened to. */
    const bool room = *jail->command_channel < 0 || channel_has_room(*jail->command_channel);
    const bool open = monitor->end.reason == END_NONE;
    const bool accepting =
        open && monitor->client_count < MOST_CLIENTS && clock_now() >= monitor->accept_at;
    struct pollfd *waits = arena_alloc(&arena, count * sizeof *waits);
    struct pollfd *own = waits + LOG + streams;
    waits[COMMANDS] = (struct pollfd){*jail->command_channel, room ? POLLIN : POLLIN | POLLOUT, 0};
    waits[JAIL] = (struct pollfd){monitor_has_guest(monitor) ? jail->channel : -1, POLLIN, 0};
    waits[SIGNALS] = (struct pollfd){jail->signals, POLLIN, 0};
    waits[OWNER] = (struct pollfd){open ? monitor->options.owner : -1, POLLIN, 0};
    waits[LISTENER] = (struct pollfd){accepting ? monitor->options.listener : -1, POLLIN, 0};
    waits[TERMINAL] = (struct pollfd){terminal_unattended(monitor), POLLIN, 0};
    waits[HOST] = (struct pollfd){refresh_descriptor(monitor), POLLIN, 0};
    output_prepare(&jail->log.output, waits + ENGINE_LOG);
    log_prepare(&monitor->log, waits + LOG);
    for (const struct client *client = monitor->clients; client; client = client->next) {
        bool heard = client->state == CLIENT_NEW ||
                     (room && client->state != CLIENT_QUEUED && !refresh_holds(monitor, client));
        *own++ = (struct pollfd){heard ? client->socket : -1, POLLIN, 0};
    }
    if (fd_poll(waits, count, wake) < 0 && errno != EINTR)
        monitor_fail(monitor, "the sandbox's monitor cannot wait");

    output_relay(&jail->log.output, waits + ENGINE_LOG);
    log_read(&monitor->log, waits + LOG, streams);
    if (waits[TERMINAL].revents)
        log_take(&monitor->log, waits[TERMINAL].fd);
    if (waits[COMMANDS].revents & ~POLLOUT)
        reports_receive(monitor);
    if (waits[JAIL].revents && jail->channel >= 0)
        hear_jail(monitor);
    own = waits + LOG + streams;
    for (struct client *client = monitor->clients; client; client = client->next)
        if ((own++)->revents && client->socket >= 0)
            client_read(monitor, client);
    if (waits[HOST].revents)
        refresh_read(monitor);
    if (waits[SIGNALS].revents)
        take_signal(monitor);
    if (waits[OWNER].revents)
        monitor_end(monitor, END_OWNER);
    if (waits[LISTENER].revents)
        clients_accept(monitor);
}

static bool is_over(struct monitor *monitor)
{
    if (monitor->end.reason == END_NONE)
        return false;
    bool quiet = monitor->empty && monitor->running == 0;
    if (clock_now() < monitor->leave_at)
        return quiet && !workers_are_busy(monitor) && monitor->refresh.worker == 0;
    if (!quiet)
        monitor_fail(monitor, "the sandbox's processes would not end");
    return true;
}

struct live_end monitor_run(struct monitor *monitor)
{
    monitor->end = (struct live_end){.client = -1};
    monitor->last_used = clock_now();
    clients_resume_end(monitor);
    for (int64_t wake = advance(monitor); !is_over(monitor); wake = advance(monitor))
        turn(monitor, wake);
    workers_kill(monitor);
    return monitor->end;
}

void monitor_postpone_end(struct monitor *monitor, int64_t delay_us)
{
    const enum live_end_reason reason = monitor->end.reason;
    if (reason == END_OWNER)
        monitor->options.owner = -1;
    if (reason == END_OWNER || reason == END_SIGNAL)
        monitor->postponed = reason;
    monitor->postponed_until = clock_now() + delay_us;
    workers_note_change(monitor);
}

void monitor_close(struct monitor *monitor)
{
    clients_release(monitor, true);
    log_close(&monitor->log);
    refresh_close(monitor);
}
