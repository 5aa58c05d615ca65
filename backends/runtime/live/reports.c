/* Passes init's reports on to the clients. A guest is hostile: it is believed about a command's
 * outcome, and it cannot make the monitor wait or grow. */
#include "backends/base/fd.h"
#include "backends/runtime/live/internal.h"
#include "backends/runtime/live/outcome.h"

#include <stdio.h>
#include <sys/param.h>
#include <sys/socket.h>

static void describe(const struct monitor *monitor, struct client *client)
{
    struct result *result = &client->result;
    struct limit *timeout = &result->limits[LIMIT_TIMEOUT];
    jail_describe(monitor->jail, result);
    result->backend = monitor->jail->plan->backend->name;
    result->accelerator = monitor->sandbox->accelerator;
    result->workspace_mode = jail_workspace_mode(monitor->jail);
    *timeout = client->timeout_ms == NO_LIMIT
                   ? (struct limit){0}
                   : (struct limit){client->timeout_ms, "supervisor", true};
}

/* This is the last message that the client gets. */
static void send_result(const struct monitor *monitor, struct client *client,
                        const struct message *finished)
{
    int handles[HANDLE_COUNT];
    struct message last = {.type = REPORT_FINISHED,
                           .number = finished->number,
                           .cpu_us = finished->cpu_us,
                           .peak_bytes = finished->peak_bytes,
                           .limits_hit = finished->limits_hit};
    describe(monitor, client);
    channel_no_handles(handles);
    struct packed packed = outcome_write(&client->result, &client->arena);
    auto_fd file = handles[HANDLE_DATA] = packed.file;
    last.count = packed.size;
    if (file < 0 || !channel_send_handles(client->socket, &last, handles))
        shutdown(client->socket, SHUT_WR);
}

void reports_finish(struct monitor *monitor, struct client *client, struct message *finished)
{
    bool awaited = !(client->detached && client->started && !client->failed);
    client->state = CLIENT_SERVED;
    monitor->running--;
    monitor->last_used = clock_now();
    if (client->started)
        counters_attribute(monitor, client, finished);
    finished->limits_hit = client->limits_hit;
    client->result.wants_save =
        monitor->options.hooks->job_ends(monitor->options.hooks, (uintptr_t)client);
    if (awaited && client->socket >= 0)
        send_result(monitor, client, finished);
    workers_note_change(monitor);
    describe(monitor, client);
    outcome_conclude(&(struct execution){.exec_failed = client->failed}, finished, &client->result,
                     &client->arena);
    client->result.elapsed_us = clock_now() - client->began;
    if (!awaited)
        worker_record_end(monitor, client);
}

static void take_start(const struct monitor *monitor, struct client *client,
                       const struct message *report, const int *sent)
{
    int handles[HANDLE_COUNT];
    client->started = true;
    if (client->timeout_ms != NO_LIMIT)
        client->deadline = clock_now() + (int64_t)client->timeout_ms * MILLISECOND;
    if (report->number)
        result_notice(&client->result, &client->arena,
                      (struct notice){NOTICE_NEW_SHELL, "the lasting shell had ended",
                                      "this is a new one, without its directory and variables"});
    channel_no_handles(handles);
    terminal_hand_out(monitor, client, sent, handles);
    const int facts = (monitor->jail->limits.watch_cpu ? STARTED_THROTTLED : 0) |
                      (monitor->jail->engine.emulates_processor ? STARTED_EMULATED : 0) |
                      (client == monitor->terminal_user ? STARTED_ON_JAIL_TERMINAL : 0);
    channel_send_handles(client->socket, &(struct message){.type = REPORT_STARTED, .number = facts},
                         handles);
    for_each_in (end, client->terminal)
        fd_close(end);
    if (client->detached && client->socket >= 0)
        send_result(monitor, client, &(struct message){0});
}

static void take_failure(const struct monitor *monitor, struct client *client,
                         const struct message *failure)
{
    struct result *result = &client->result;
    client->failed = true;
    reports_take_error(failure, result);
    if (failure->number == STATUS_NOT_FOUND || failure->number == STATUS_NOT_EXECUTABLE)
        result->status = (enum status)failure->number;
    if (result->status == STATUS_NOT_FOUND) {
        struct plan plan = *monitor->jail->plan;
        plan.arena = &client->arena;
        advise_on_missing_command(&plan, client->argv.items[0], &result->error);
    }
    channel_send_failure(client->socket, result->status, &result->error);
}

static void take_report(struct monitor *monitor, struct client *client, struct message *report,
                        const int *handles)
{
    if (report->type == REPORT_STARTED && !client->started && !client->failed)
        take_start(monitor, client, report, handles);
    else if (report->type == REPORT_FAILED && !client->failed)
        take_failure(monitor, client, report);
    else if (report->type == REPORT_FINISHED)
        reports_finish(monitor, client, report);
    else if (report->type == REPORT_DENIED)
        result_deny(&client->result, &client->arena,
                    (struct denial){"syscall", report->first,
                                    *report->second ? report->second : NULL, report->count,
                                    report->number != 0, NULL});
    /* These are dropped for a client that is not reading, so that there is room for its result. */
    else if ((report->type == REPORT_STOPPED || report->type == REPORT_TERMINAL) &&
             !client->detached && channel_has_room(client->socket))
        channel_send(client->socket, report);
}

static void take_idle(struct monitor *monitor, const struct message *report)
{
    monitor->resting = monitor->running == 0;
    monitor->empty = monitor->resting && !report->number;
}

void reports_receive(struct monitor *monitor)
{
    struct message report;
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    int heard = channel_receive(*monitor->jail->command_channel, &report,
                                monitor_has_guest(monitor) ? NULL : handles);
    struct client *client = monitor->clients;
    while (client && !(client->state == CLIENT_RUNNING && client->command == report.command))
        client = client->next;
    if (heard == 0)
        monitor_fail(monitor, "the sandbox's init has ended");
    else if (client)
        take_report(monitor, client, &report, handles);
    else if (report.type == REPORT_IDLE && report.count == monitor->last_command)
        take_idle(monitor, &report);
    else if (report.type == REPORT_FAILED && report.command == 0)
        monitor_fail(monitor, report.first);
    channel_close_handles(handles);
}
