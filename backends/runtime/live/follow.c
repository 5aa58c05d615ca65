/* A refresh shows the host's changes wherever the sandbox has no file of its own. For the other
 * paths, the hook `follow` decides. It has a worker of its own, since it may wait for a checkpoint,
 * and the next refresh may have a secret to hide meanwhile. */
#include "backends/base/fd.h"
#include "backends/runtime/live/internal.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

struct answer {
    bool succeeded, has_uncovered;
    struct error error;
};

static _Noreturn void work(struct monitor *monitor)
{
    const struct live_refresh *refresh = &monitor->refresh;
    struct live_hooks *hooks = monitor->options.hooks;
    const struct live_view view = monitor_view(monitor);
    struct live_follow follow = {refresh->follows_all ? NULL : &refresh->state.shadowed,
                                 .holds_files = monitor->jail->engine.name != NULL};
    struct answer answer = {0};
    answer.succeeded = hooks->follow(hooks, &view, &follow, &answer.error);
    answer.has_uncovered = follow.has_uncovered;
    _exit(!fd_write_all(refresh->follower_answer, (const char *)&answer, sizeof answer));
}

static enum activity activity_of(const struct monitor *monitor)
{
    for (const struct client *client = monitor->clients; client; client = client->next)
        if (client->state == CLIENT_RUNNING && !client->detached)
            return ACTIVITY_COMMANDS;
    return monitor->empty ? ACTIVITY_NONE : ACTIVITY_PROCESSES;
}

bool follow_is_due(const struct monitor *monitor)
{
    return activity_of(monitor) < monitor->refresh.followed_during;
}

void follow_charge(struct live_refresh *refresh, int64_t cost_us)
{
    const int64_t now = clock_now();
    refresh->follow_paid_until =
        MIN(MAX(refresh->follow_paid_until, now), now + BURST) + PAUSE_FACTOR * cost_us;
}

bool follow_start(struct monitor *monitor)
{
    struct live_refresh *refresh = &monitor->refresh;
    const struct refresh_flags *last = &refresh->state.flags;
    if (!monitor->options.hooks->follow || !refresh->views.has_overlay)
        return false;
    refresh->follows_all |= last->misses_changes || last->failed || follow_is_due(monitor);
    refresh->followed_during = activity_of(monitor);
    if (last->failed || monitor->end.reason != END_NONE ||
        (!refresh->follows_all && refresh->state.shadowed.count == 0))
        return false;
    fd_close(&refresh->follower_answer);
    refresh->follower_answer = memfd_create("bx-follow", MFD_CLOEXEC);
    const pid_t follower = worker_fork(monitor, &refresh->follower, NULL);
    if (follower == 0)
        work(monitor);
    refresh->follows_all = true;
    return follower > 0;
}

bool follow_reap(struct monitor *monitor, bool *has_uncovered)
{
    struct live_refresh *refresh = &monitor->refresh;
    struct answer answer = {0};
    struct rusage used = {0};
    if (refresh->follower <= 0 || wait4(refresh->follower, NULL, WNOHANG, &used) == 0)
        return false;
    auto_fd file = fd_take(&refresh->follower_answer);
    refresh->follower = 0;
    if (pread(file, &answer, sizeof answer, 0) != sizeof answer)
        error_set(&answer.error, "the worker that does so has failed");
    follow_charge(refresh, (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * SECOND +
                               used.ru_utime.tv_usec + used.ru_stime.tv_usec);
    *has_uncovered = answer.has_uncovered;
    refresh->follows_all = !answer.succeeded;
    if (answer.succeeded)
        return true;
    error_prefix(&answer.error, "the sandbox may keep old copies of what the host has changed");
    refresh_tell_next(monitor, answer.error.message,
                      *answer.error.remedy ? answer.error.remedy
                                           : "bx tries again before each command");
    return true;
}
