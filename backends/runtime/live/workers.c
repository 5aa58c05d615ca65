/* Forks the workers, in which the hooks run. */
#include "backends/base/fd.h"
#include "backends/runtime/live/internal.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A checkpoint waits for a pause between commands, but not for ever. While processes are left, one
 * follows another at the longest interval. */
#define CHECKPOINT_PAUSE (500 * MILLISECOND)
#define CHECKPOINT_INTERVAL (10 * SECOND)
/* An interactive shell has no pauses that bx can see. Its checkpoints are closer, as far as they
 * take no more than this part of the time. */
#define INTERACTIVE_INTERVAL (1 * SECOND)
enum { INTERACTIVE_SHARE = 50 };

/* A worker must not keep a connection or a stream from reaching its end. */
static void leave_monitor(struct monitor *monitor, const struct client *kept)
{
    struct jail *jail = monitor->jail;
    for (struct client *client = monitor->clients; client; client = client->next) {
        if (client != kept)
            fd_close(&client->socket);
        for_each_in (end, client->terminal)
            fd_close(end);
    }
    log_close(&monitor->log);
    fd_close(&monitor->options.listener);
    fd_close(&monitor->end.client);
    fd_close(&jail->channel);
    fd_close(&jail->guest);
}

pid_t worker_fork(struct monitor *monitor, pid_t *slot, const struct client *kept)
{
    const pid_t parent = getpid();
    pid_t worker = slot ? fork() : -1;
    if (worker > 0)
        *slot = worker;
    if (worker != 0)
        return worker;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != parent)
        _exit(EXIT_BX_ERROR);
    leave_monitor(monitor, kept);
    return 0;
}

static pid_t *free_slot(struct monitor *monitor)
{
    for_each_in (slot, monitor->workers)
        if (*slot == 0)
            return slot;
    return NULL;
}

void worker_answer(struct monitor *monitor, struct client *client)
{
    struct live_hooks *hooks = monitor->options.hooks;
    pid_t *slot = free_slot(monitor);
    if (!slot || (text_equal(client->request, LIVE_COPY) && !refresh_admits(monitor, client)))
        return;
    auto_fd guest = monitor->jail->engine.caches_own_files && text_equal(client->request, LIVE_COPY)
                        ? fcntl(monitor->jail->guest, F_DUPFD_CLOEXEC, 3)
                        : -1;
    hooks->job_begins(
        hooks, &(struct live_job){(uintptr_t)slot, client->request, .alone = monitor->empty});
    if (worker_fork(monitor, slot, client) == 0) {
        struct live_view view = monitor_view(monitor);
        view.caching_guest = guest;
        if (fcntl(client->socket, F_SETFL, 0) == 0)
            hooks->answer(hooks, &view, client->request, client->socket);
        _exit(0);
    }
    monitor->copies[slot - monitor->workers] = text_equal(client->request, LIVE_COPY);
    if (*slot == 0)
        hooks->job_ends(hooks, (uintptr_t)slot);
    fd_close(&client->socket);
    client->state = CLIENT_SERVED;
    if (!text_equal(client->request, LIVE_STATUS))
        monitor->last_used = clock_now();
}

/* The order is on the guest's channel before the client can send its next command. */
void live_note_copy(const struct live_view *view, const char *directory)
{
    const struct plan *plan = view->fs->plan;
    const struct plan_mount *mount =
        plan_mount_at(plan, plan->arena, directory, &(const char *){0});
    struct pollfd room = {view->caching_guest, POLLOUT, 0};
    if (room.fd >= 0 && !(mount && mount_shows_host(mount)) &&
        fd_poll(&room, 1, clock_now() + LONGEST_START) > 0)
        channel_send(room.fd, &(struct message){.type = ORDER_DROP_CACHES});
}

/* Without a worker the monitor does this itself, rather than lose the record. */
void worker_record_end(struct monitor *monitor, struct client *client)
{
    struct live_hooks *hooks = monitor->options.hooks;
    if (client->command == 0 || client->recorded)
        return;
    client->recorded = true;
    pid_t worker = worker_fork(monitor, free_slot(monitor), NULL);
    if (worker <= 0)
        hooks->ended(hooks, client->id, client->logged_argv, &client->result);
    if (worker == 0)
        _exit(0);
}

void workers_note_change(struct monitor *monitor)
{
    const int64_t now = clock_now();
    monitor->unsaved_since = MIN(monitor->unsaved_since, now);
    monitor->checkpoint_at =
        MIN(now + CHECKPOINT_PAUSE, monitor->unsaved_since + CHECKPOINT_INTERVAL);
}

int64_t workers_advance(struct monitor *monitor)
{
    struct live_hooks *hooks = monitor->options.hooks;
    const int64_t now = clock_now();
    if (!hooks->checkpoint || monitor->checkpointer || monitor->end.reason != END_NONE)
        return NEVER;
    if (!monitor->resting && monitor->checkpoint_at == NEVER) {
        monitor->unsaved_since = now;
        monitor->checkpoint_at = now + CHECKPOINT_INTERVAL;
    }
    if (commands_are_interactive(monitor))
        monitor->checkpoint_at =
            MIN(monitor->checkpoint_at,
                MAX(monitor->checkpoint_began, monitor->last_used) +
                    MAX(INTERACTIVE_INTERVAL, INTERACTIVE_SHARE * monitor->checkpoint_took));
    if (now < monitor->checkpoint_at)
        return monitor->checkpoint_at;
    monitor->checkpoint_began = now;
    pid_t worker = worker_fork(monitor, &monitor->checkpointer, NULL);
    if (worker == 0) {
        struct live_view view = monitor_view(monitor);
        hooks->checkpoint(hooks, &view);
        _exit(0);
    }
    /* Processes that are there now may write after this checkpoint has looked, and then end. */
    bool again = worker < 0 || !monitor->resting;
    monitor->unsaved_since = again ? now : NEVER;
    return monitor->checkpoint_at = again ? now + CHECKPOINT_INTERVAL : NEVER;
}

static void reap(struct monitor *monitor, pid_t *worker, int options)
{
    if (*worker <= 0 || waitpid(*worker, NULL, options) == 0)
        return;
    *worker = 0;
    monitor->options.hooks->job_ends(monitor->options.hooks, (uintptr_t)worker);
}

void workers_reap(struct monitor *monitor)
{
    for_each_in (worker, monitor->workers) {
        bool *copies = &monitor->copies[worker - monitor->workers];
        reap(monitor, worker, WNOHANG);
        if (*worker > 0 || !*copies)
            continue;
        *copies = false;
        monitor->last_used = clock_now();
        workers_note_change(monitor);
    }
    if (monitor->checkpointer > 0)
        monitor->checkpoint_took = clock_now() - monitor->checkpoint_began;
    reap(monitor, &monitor->checkpointer, WNOHANG);
    refresh_reap(monitor);
}

bool workers_are_busy(const struct monitor *monitor)
{
    for_each_in (worker, monitor->workers)
        if (*worker > 0)
            return true;
    return false;
}

static void end_worker(struct monitor *monitor, pid_t *worker)
{
    if (*worker > 0 && kill(*worker, SIGKILL) == 0)
        reap(monitor, worker, 0);
}

void workers_kill(struct monitor *monitor)
{
    for_each_in (worker, monitor->workers)
        end_worker(monitor, worker);
    end_worker(monitor, &monitor->checkpointer);
    end_worker(monitor, &monitor->refresh.worker);
    end_worker(monitor, &monitor->refresh.walker);
    end_worker(monitor, &monitor->refresh.follower);
}
