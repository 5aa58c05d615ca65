/* Accepts connections, and takes their requests. */
#include "backends/base/fd.h"
#include "backends/base/socket.h"
#include "backends/runtime/live/internal.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#define ACCEPT_PAUSE (100 * MILLISECOND)

void clients_accept(struct monitor *monitor)
{
    auto_fd socket = accept4(monitor->options.listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0 && errno != EAGAIN && errno != ECONNABORTED)
        monitor->accept_at = clock_now() + ACCEPT_PAUSE;
    if (socket < 0 || !socket_peer_is_own(socket))
        return;
    struct arena arena = {0};
    struct client *client = arena_alloc(&arena, sizeof *client);
    client->arena = arena;
    client->socket = fd_take(&socket);
    client->terminal[0] = client->terminal[1] = -1;
    /* At the end, so that commands reach init in the order of their arrival. */
    struct client **last = &monitor->clients;
    while (*last)
        last = &(*last)->next;
    *last = client;
    monitor->client_count++;
}

static void send_log(const struct monitor *monitor, struct client *client)
{
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    handles[HANDLE_DATA] = monitor->log.file;
    channel_send_handles(client->socket, &(struct message){.type = REPORT_READY}, handles);
    client->state = CLIENT_SERVED;
}

static bool asks_to_end(const struct client *client)
{
    return text_equal(client->request, LIVE_STOP) || text_equal(client->request, LIVE_DISCARD);
}

static void end_for(struct monitor *monitor, struct client *client)
{
    monitor->end.client = fd_take(&client->socket);
    monitor_end(monitor, text_equal(client->request, LIVE_STOP) ? END_STOP : END_DISCARD);
}

void clients_resume_end(struct monitor *monitor)
{
    for (struct client *client = monitor->clients; client; client = client->next)
        if (monitor->end.reason == END_NONE && client->socket >= 0 && asks_to_end(client))
            end_for(monitor, client);
}

static void take_request(struct monitor *monitor, struct client *client)
{
    const char *request = client->request;
    if (recv(client->socket, client->request, LIVE_LONGEST_REQUEST, 0) <= 0) {
        fd_close(&client->socket);
    } else if (text_equal(request, LIVE_EXEC)) {
        client->state = CLIENT_ORDERS;
    } else if (text_equal(request, LIVE_LOG)) {
        send_log(monitor, client);
    } else if (!asks_to_end(client)) {
        client->state = CLIENT_QUEUED;
    } else if (monitor->end.reason == END_NONE) {
        end_for(monitor, client);
    } else {
        /* It is ending already, and this one learns of that when its connection closes. */
        client->state = CLIENT_SERVED;
    }
}

static void keep_output(struct monitor *monitor, int *handles)
{
    for (int stream = 0; stream < 3; stream++)
        if (handles[stream] >= 0)
            log_add(&monitor->log, fd_take(&handles[stream]), &(struct error){0});
}

void client_read(struct monitor *monitor, struct client *client)
{
    struct message order;
    int handles[HANDLE_COUNT];
    const int channel = *monitor->jail->command_channel;
    if (client->state == CLIENT_NEW) {
        take_request(monitor, client);
        return;
    }
    if (client->state == CLIENT_ORDERS && !client->is_job) {
        client->is_job = true;
        monitor->options.hooks->job_begins(
            monitor->options.hooks,
            &(struct live_job){(uintptr_t)client, LIVE_EXEC, monitor->empty});
    }
    if ((client->state == CLIENT_ORDERS && !refresh_admits(monitor, client)) ||
        (channel >= 0 && !channel_has_room(channel)))
        return;
    channel_no_handles(handles);
    if (channel_receive(client->socket, &order, handles) <= 0) {
        fd_close(&client->socket);
        client->must_end |= !(client->detached && client->started);
    } else if (client->state == CLIENT_ORDERS && order.type == ORDER_EXEC) {
        command_send(monitor, client, &order, handles);
    } else if (client->command != 0 && order.type == ORDER_RECORDED) {
        client->recorded = true;
    } else if (client->state == CLIENT_RUNNING) {
        command_order(monitor, client, &order);
    } else if (client->command != 0 && order.type == ORDER_KEEP_OUTPUT) {
        if (client == monitor->terminal_user)
            fd_close(&handles[STDIN_FILENO]);
        keep_output(monitor, handles);
    }
    channel_close_handles(handles);
}

void clients_release(struct monitor *monitor, bool all)
{
    for (struct client **at = &monitor->clients; *at;) {
        struct client *client = *at;
        if (!all && (client->socket >= 0 || client->state == CLIENT_RUNNING)) {
            at = &client->next;
            continue;
        }
        /* A client that is still there records the end itself. */
        if (client->socket < 0)
            worker_record_end(monitor, client);
        *at = client->next;
        if (client->is_job && client->command == 0)
            monitor->options.hooks->job_ends(monitor->options.hooks, (uintptr_t)client);
        monitor->client_count--;
        if (client == monitor->terminal_user)
            monitor->terminal_user = NULL;
        fd_close(&client->socket);
        for_each_in (end, client->terminal)
            fd_close(end);
        struct arena arena = client->arena;
        arena_free(&arena);
    }
}
