#include "backends/base/fd.h"
#include "backends/runtime/live/internal.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

/* Without inotify, how often the masks are checked while commands run. */
#define POLL_INTERVAL (250 * MILLISECOND)
#define SHORTEST_INTERVAL (20 * MILLISECOND)

static bool follows_host(const struct live_refresh *refresh)
{
    return refresh->views.count > 0 || refresh->views.has_single_file;
}

static void tell(struct result *result, struct arena *arena, const char *what, const char *hint)
{
    result_notice(result, arena,
                  (struct notice){NOTICE_HOST_CHANGE, what, text_format(arena, "%s", hint)});
}

void refresh_tell_next(struct monitor *monitor, const char *what, const char *hint)
{
    for_each (notice, &monitor->refresh.untold.notices)
        if (text_equal(notice->what, what))
            return;
    tell(&monitor->refresh.untold, &monitor->refresh.notice_arena, what, hint);
}

bool refresh_open(struct monitor *monitor, struct error *error)
{
    struct live_refresh *refresh = &monitor->refresh;
    struct jail *jail = monitor->jail;
    *refresh = (struct live_refresh){
        .watch = {.inotify = -1,
                  .table = -1,
                  .next_table = -1,
                  .has_changed = true,
                  .has_lost_events = true},
        .state = {.masks = jail->plan->masks, .flags.found_masks = jail->plan->found_masks},
        .plan = *jail->plan,
        .answer = -1,
        .follower_answer = -1,
        .wanted = 1,
        .started = 1,
        .done = 1};
    jail->fs.plan = &refresh->plan;
    if (jail->copied && jail->plan->policy->mode == MODE_COW)
        refresh_tell_next(monitor,
                          "the workspace is a copy, which does not follow the host's changes",
                          "this host cannot give it a full overlay; `bx cp` copies a file in");
    return views_open(&refresh->views, jail, error);
}

void refresh_close(struct monitor *monitor)
{
    struct live_refresh *refresh = &monitor->refresh;
    views_close(&refresh->views);
    fd_close(&refresh->watch.inotify);
    fd_close(&refresh->watch.table);
    fd_close(&refresh->watch.next_table);
    fd_close(&refresh->answer);
    fd_close(&refresh->follower_answer);
    arena_free(&refresh->watch.arena);
    arena_free(&refresh->state.arena);
    arena_free(&refresh->notice_arena);
}

/* A command that has been admitted may be sent at any moment. */
static bool is_quiet(const struct monitor *monitor)
{
    for (const struct client *client = monitor->clients; client; client = client->next)
        if (client->refresh && client->refresh <= monitor->refresh.done &&
            (client->state == CLIENT_ORDERS || client->state == CLIENT_QUEUED))
            return false;
    for_each_in (copies, monitor->copies)
        if (*copies)
            return false;
    return monitor->empty;
}

static bool needs_new_masks(const struct monitor *monitor)
{
    const struct live_refresh *refresh = &monitor->refresh;
    const struct refresh_flags *last = &refresh->state.flags;
    return refresh->watch.has_changed || !last->watches_masks || last->failed || last->has_stale ||
           (last->has_spare_mask && monitor->empty);
}

static bool is_needed(const struct monitor *monitor)
{
    const struct live_refresh *refresh = &monitor->refresh;
    return needs_new_masks(monitor) || refresh->follows_all || follow_is_due(monitor) ||
           (refresh->views.has_overlay &&
            (refresh->watch.trees != TREES_WATCHED || refresh->watch.has_lost_events));
}

bool refresh_holds(const struct monitor *monitor, const struct client *client)
{
    const struct live_refresh *refresh = &monitor->refresh;
    return client->refresh && (client->state == CLIENT_ORDERS || client->state == CLIENT_QUEUED) &&
           monitor->end.reason == END_NONE &&
           (client->refresh > refresh->done || refresh->awaits_empty);
}

bool refresh_admits(struct monitor *monitor, struct client *client)
{
    struct live_refresh *refresh = &monitor->refresh;
    if (!client->refresh && follows_host(refresh)) {
        refresh_read(monitor);
        client->refresh = refresh->started + is_needed(monitor);
        refresh->wanted = MAX(refresh->wanted, client->refresh);
    }
    return !refresh_holds(monitor, client);
}

const struct error *refresh_failure(const struct monitor *monitor)
{
    return monitor->refresh.state.flags.failed ? &monitor->refresh.state.flags.error : NULL;
}

bool refresh_check(struct monitor *monitor, struct client *client, struct error *error)
{
    struct live_refresh *refresh = &monitor->refresh;
    if (refresh_failure(monitor)) {
        *error = *refresh_failure(monitor);
        return false;
    }
    for_each (notice, &refresh->untold.notices)
        tell(&client->result, &client->arena, notice->what, notice->hint);
    refresh->untold.notices = (__typeof__(refresh->untold.notices)){0};
    arena_free(&refresh->notice_arena);
    return true;
}

/* With no process to hide anything from, the events can wait for the next command. */
int refresh_descriptor(const struct monitor *monitor)
{
    return monitor->empty ? -1 : monitor->refresh.watch.inotify;
}

void refresh_read(struct monitor *monitor)
{
    watch_read(&monitor->refresh.watch, &monitor->refresh.plan);
}

static void kill_processes(struct monitor *monitor)
{
    struct live_refresh *refresh = &monitor->refresh;
    if (monitor->empty || monitor->end.reason == END_FAILURE)
        return;
    refresh->awaits_empty = true;
    refresh->give_up_at = clock_now() + LONGEST_START;
    if (!channel_send(*monitor->jail->command_channel,
                      &(struct message){.type = ORDER_SIGNAL_ALL, .number = SIGKILL}))
        monitor_fail(monitor, "the sandbox's processes could not be kept from a hidden file");
}

/* Tells the next command, and those that are running if it is not about that one alone. */
static void tell_news(struct monitor *monitor, const char *what, const char *hint, bool kills)
{
    struct live_refresh *refresh = &monitor->refresh;
    refresh_tell_next(monitor, what, hint);
    for (struct client *client = monitor->clients; client; client = client->next)
        if (client->state == CLIENT_RUNNING && (kills || !refresh->is_for_command))
            tell(&client->result, &client->arena, what, hint);
}

static void take_state(struct monitor *monitor, struct refresh_state *state)
{
    struct live_refresh *refresh = &monitor->refresh;
    const struct strings *notices = &state->notices;
    const bool exposed = state->flags.was_exposed;
    for (size_t i = 0; i + 1 < notices->count; i += 2)
        if (exposed || !strings_contain(&refresh->state.notices, notices->items[i]))
            tell_news(monitor, notices->items[i], notices->items[i + 1], exposed);
    arena_free(&refresh->state.arena);
    refresh->state = *state;
    monitor->jail->fs.copied_up = state->copied_up;
    refresh->plan.masks = state->masks;
    refresh->plan.found_masks = state->flags.found_masks;
}

/* A secret that was saved meanwhile gets one more refresh before the command. */
static void conclude(struct monitor *monitor, bool has_uncovered)
{
    struct live_refresh *refresh = &monitor->refresh;
    refresh_read(monitor);
    refresh->watch.has_changed |= has_uncovered;
    refresh->watch.has_lost_events |= has_uncovered;
    refresh->is_repeat = !refresh->state.flags.failed &&
                         (has_uncovered || ((refresh->watch.is_urgent || refresh->worker > 0) &&
                                            !refresh->is_repeat));
    if (!refresh->is_repeat)
        refresh->done = refresh->started;
}

static void finish(struct monitor *monitor)
{
    struct live_refresh *refresh = &monitor->refresh;
    struct refresh_flags *last = &refresh->state.flags;
    struct refresh_state state = {0};
    auto_arena arena = {0};
    auto_fd answer = fd_take(&refresh->answer);
    const int64_t now = clock_now();
    refresh->worker = 0;
    if (refresh->is_for_command)
        follow_charge(refresh, now - refresh->began);
    else
        refresh->paid_until = MAX(refresh->paid_until, now) + PAUSE_FACTOR * (now - refresh->began);
    if (refresh_state_read(&state, answer)) {
        take_state(monitor, &state);
    } else {
        arena_free(&state.arena);
        last->failed = true;
        error_set(&last->error, "the worker that looks at the host has failed, or took too long");
    }
    if (last->failed)
        error_prefix(&last->error, "cannot keep the host's hidden files from the sandbox");
    if (last->failed && !monitor->empty)
        tell_news(
            monitor,
            text_format(&arena, "the sandbox's processes were killed: %s", last->error.message),
            last->error.remedy, true);
    if (last->failed || last->was_exposed)
        kill_processes(monitor);
    last->was_exposed = false;
    if (refresh->is_for_command && !follow_start(monitor))
        conclude(monitor, false);
}

static _Noreturn void work(const struct monitor *monitor, struct refresh_job *job)
{
    const struct live_refresh *refresh = &monitor->refresh;
    struct refresh_state after;
    if (job->for_command)
        job->changes = watch_changes(&refresh->watch, monitor->jail->arena);
    const bool misses_changes = !job->changes.is_complete;
    job->changes.is_complete &= !job->before->flags.has_stale && !job->before->flags.failed;
    refresh_run(job, &after);
    after.flags.misses_changes = misses_changes;
    _exit(!refresh_state_write(&after, refresh->answer));
}

static void start(struct monitor *monitor, bool for_command)
{
    struct live_refresh *refresh = &monitor->refresh;
    struct watch *watch = &refresh->watch;
    if (watch->inotify < 0)
        watch->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    refresh_read(monitor);
    auto_fd guest =
        monitor_has_guest(monitor) ? fcntl(monitor->jail->guest, F_DUPFD_CLOEXEC, 3) : -1;
    struct refresh_job job = {.jail = monitor->jail,
                              .views = &refresh->views,
                              .before = &refresh->state,
                              .inotify = watch->inotify,
                              .guest = guest,
                              .renews_masks = !for_command || needs_new_masks(monitor),
                              .for_command = for_command,
                              .is_occupied = !monitor->empty,
                              .is_quiet = for_command && is_quiet(monitor)};
    refresh->is_for_command = for_command;
    refresh->began = clock_now();
    refresh->give_up_at = refresh->began + LONGEST_START;
    refresh->answer = memfd_create("bx-refresh", MFD_CLOEXEC);
    const pid_t worker = worker_fork(monitor, &refresh->worker, NULL);
    if (worker == 0)
        work(monitor, &job);
    watch->is_urgent = false;
    if (for_command) {
        refresh->started = refresh->wanted;
        watch_clear(watch);
    }
    if (worker < 0)
        finish(monitor);
}

void refresh_reap(struct monitor *monitor)
{
    struct live_refresh *refresh = &monitor->refresh;
    bool has_uncovered;
    if (follow_reap(monitor, &has_uncovered))
        conclude(monitor, has_uncovered);
    if (refresh->worker > 0 && waitpid(refresh->worker, NULL, WNOHANG) != 0) {
        const bool was_for_command = refresh->is_for_command;
        finish(monitor);
        if (was_for_command)
            walker_start(monitor);
    }
    walker_reap(monitor);
}

/* Returns when to look for new secrets while commands run. */
static int64_t time_to_hide(const struct monitor *monitor)
{
    const struct live_refresh *refresh = &monitor->refresh;
    if (monitor->empty || refresh->awaits_empty || refresh->done == 1)
        return NEVER;
    if (refresh->watch.is_urgent)
        return refresh->paid_until - BURST;
    return refresh->state.flags.watches_masks
               ? NEVER
               : MAX(refresh->began + POLL_INTERVAL, refresh->paid_until);
}

/* A shell on a terminal is one long command, whose user edits on the host meanwhile. */
static int64_t time_to_follow(const struct monitor *monitor)
{
    const struct live_refresh *refresh = &monitor->refresh;
    if (refresh->wanted > refresh->done || !commands_are_interactive(monitor) ||
        !is_needed(monitor))
        return NEVER;
    return refresh->watch.has_changed
               ? MAX(refresh->began + SHORTEST_INTERVAL, refresh->follow_paid_until - BURST)
               : MAX(refresh->began + POLL_INTERVAL, refresh->follow_paid_until);
}

int64_t refresh_advance(struct monitor *monitor)
{
    struct live_refresh *refresh = &monitor->refresh;
    const int64_t now = clock_now();
    refresh->awaits_empty &= !monitor->empty;
    if (monitor->end.reason != END_NONE || !follows_host(refresh))
        return NEVER;
    if (refresh->awaits_empty && now >= refresh->give_up_at)
        monitor_fail(monitor, "the sandbox's processes would not end");
    if (refresh->worker > 0 && now >= refresh->give_up_at) {
        kill(refresh->worker, SIGKILL);
        refresh->give_up_at = NEVER;
    }
    if (refresh->worker == 0 && !refresh->awaits_empty) {
        if (now >= time_to_follow(monitor))
            refresh->wanted++;
        const bool for_command = refresh->wanted > refresh->done && refresh->follower == 0;
        if (!for_command && now < time_to_hide(monitor))
            return MIN(time_to_hide(monitor), time_to_follow(monitor));
        start(monitor, for_command);
    }
    return refresh->worker > 0 || refresh->awaits_empty ? refresh->give_up_at : now;
}
