/* The pool's own process: keeps enough slot processes running, and passes each caller to one. */
#include "backends/base/fd.h"
#include "backends/base/socket.h"
#include "backends/runtime/pool/internal.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

/* A boot takes a core for longer than most runs last, so a run that has just begun goes first. */
#define REFILL_DELAY (100 * MILLISECOND)
#define CHECK_INTERVAL (3 * SECOND)
#define AFTER_FAILURE (5 * SECOND)

enum { MOST_SLOTS = 512, MOST_BOOTING = 2, MOST_WAITING = 16, REQUEST_MS = 200 };

struct slot {
    int link;
    enum { SLOT_NONE, SLOT_BOOTING, SLOT_READY, SLOT_LEASED, SLOT_LEAVING } phase;
    pid_t pid;      /* valid for as long as the link is open */
    uint64_t cores; /* a bit for each that its sandbox is held to */
};

struct pool {
    struct arena *arena;
    const struct pool_options *wanted;
    const char *name;
    int directory, listener, signals;
    sigset_t caller_mask;
    struct slot slots[MOST_SLOTS];
    int waiting[MOST_WAITING]; /* callers that get an answer once the pool is full */
    size_t waiting_count;
    int stopper; /* the caller who has asked it to stop, or -1 */
    struct pool_state state;
    int64_t refill_at, last_used;
    bool announced, over;
};

static unsigned count(const struct pool *pool, unsigned phase)
{
    unsigned found = 0;
    for_each_in (slot, pool->slots)
        found += slot->phase == phase;
    return found;
}

static struct slot *find(struct pool *pool, unsigned phase)
{
    for_each_in (slot, pool->slots)
        if (slot->phase == phase)
            return slot;
    return NULL;
}

/* A slot process that sees the pool end removes the pool's socket, in case it was killed. */
static _Noreturn void become_slot(const struct pool *pool, int link)
{
    const int kept[] = {link, pool->directory};
    if (setpgid(0, 0) == 0 && fd_close_others(kept, COUNT_OF(kept)) &&
        sigprocmask(SIG_SETMASK, &pool->caller_mask, NULL) == 0)
        slot_run(pool->arena, pool->wanted, link);
    if (fd_is_readable(link))
        pool_sweep(pool->directory, pool->name);
    _exit(0);
}

/* Once bx or the engine has been replaced, no run will ask for this pool any more. */
static bool is_outdated(const struct pool *pool)
{
    auto_arena arena = {0};
    const char *stamp = pool->wanted->backend->pool->engine_stamp(&arena, &(struct error){0});
    return !stamp || !text_equal(pool_name(&arena, pool->wanted->policy, stamp), pool->name);
}

static bool add_slot(struct pool *pool, struct slot *slot, struct error *error)
{
    auto_fd ours = -1;
    auto_fd theirs = -1;
    if (!channel_open(&ours, &theirs, error))
        return false;
    pid_t child = fork();
    if (child == 0)
        become_slot(pool, theirs);
    if (child < 0)
        return fail_errno(error, "cannot start a sandbox");
    *slot = (struct slot){fd_take(&ours), SLOT_BOOTING, child, 0};
    return true;
}

/* Returns whether the pool goes on. Before it has been full once, a failure ends it. Later, runs
 * only start cold for a while. */
static bool note_failure(struct pool *pool, const struct error *error)
{
    snprintf(pool->state.failure, sizeof pool->state.failure, "%.500s", error->message);
    pool->refill_at = clock_now() + AFTER_FAILURE;
    return pool->announced;
}

static void send_state(struct pool *pool, int caller)
{
    pool->state.ready = count(pool, SLOT_READY);
    pool->state.running = count(pool, SLOT_LEASED);
    fd_send(caller, &pool->state, sizeof pool->state, NULL, 0);
}

static bool keep_size(struct pool *pool, struct error *error)
{
    unsigned size = pool->state.size;
    for (struct slot *slot; count(pool, SLOT_READY) > size && (slot = find(pool, SLOT_READY));
         slot->phase = SLOT_LEAVING)
        shutdown(slot->link, SHUT_WR);
    for (struct slot *slot; !pool->over && clock_now() >= pool->refill_at &&
                            count(pool, SLOT_BOOTING) < MOST_BOOTING &&
                            count(pool, SLOT_BOOTING) + count(pool, SLOT_READY) < size &&
                            (slot = find(pool, SLOT_NONE));)
        if (!add_slot(pool, slot, error))
            return note_failure(pool, error);
    bool full = count(pool, SLOT_READY) == size;
    if (full && !pool->announced) {
        if (pool->wanted->on_ready)
            pool->wanted->on_ready(pool->wanted->argument);
        pool->announced = true;
        pool->last_used = clock_now();
    }
    while ((full || *pool->state.failure) && pool->waiting_count > 0) {
        send_state(pool, pool->waiting[--pool->waiting_count]);
        close(pool->waiting[pool->waiting_count]);
    }
    return true;
}

static bool hear_slot(struct pool *pool, struct slot *slot, struct error *error)
{
    struct message report;
    bool booting = slot->phase == SLOT_BOOTING;
    if (channel_receive(slot->link, &report, NULL) > 0 && report.type == REPORT_READY) {
        slot->phase = booting ? SLOT_READY : slot->phase;
        slot->cores = report.count;
        *pool->state.failure = '\0';
        return true;
    }
    if (slot->phase == SLOT_LEASED && !*pool->state.failure)
        pool->refill_at = 0;
    close(slot->link);
    slot->phase = SLOT_NONE;
    error_set(error, "%s", *report.first ? report.first : "a sandbox was killed as it started");
    error_advise(error, "%s", report.second);
    return !booting || note_failure(pool, error);
}

/* Prefers a sandbox on cores that no other run from this pool has. */
static struct slot *choose(struct pool *pool)
{
    uint64_t busy = 0;
    for_each_in (slot, pool->slots)
        busy |= slot->phase == SLOT_LEASED ? slot->cores : 0;
    for_each_in (slot, pool->slots)
        if (slot->phase == SLOT_READY && !(slot->cores & busy))
            return slot;
    return find(pool, SLOT_READY);
}

static void assign_slot(struct pool *pool, int caller)
{
    struct slot *slot;
    while ((slot = choose(pool)) && !fd_send(slot->link, "", 1, &caller, 1))
        slot->phase = SLOT_LEAVING;
    pool->last_used = clock_now();
    pool->state.served += slot != NULL;
    pool->state.missed += slot == NULL;
    if (slot && count(pool, SLOT_READY) == pool->state.size)
        pool->refill_at = MAX(pool->refill_at, pool->last_used + REFILL_DELAY);
    if (slot)
        slot->phase = SLOT_LEASED;
}

static void hear_caller(struct pool *pool)
{
    struct pool_request request;
    char bytes[sizeof request];
    auto_fd caller = accept4(pool->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (caller < 0 || !socket_peer_is_own(caller) ||
        poll(&(struct pollfd){caller, POLLIN, 0}, 1, REQUEST_MS) <= 0 ||
        !pool_parse_request(&request, bytes, read(caller, bytes, sizeof bytes)))
        return;
    if (request.type == ASK_LEASE) {
        assign_slot(pool, caller);
    } else if (request.type == ASK_RESIZE && pool->waiting_count < MOST_WAITING) {
        pool->state.size = request.size;
        pool->state.idle_ms = request.idle_ms;
        pool->last_used = clock_now();
        pool->waiting[pool->waiting_count++] = fd_take(&caller);
    } else {
        send_state(pool, caller);
        pool->over |= request.type == ASK_STOP;
        pool->stopper = request.type == ASK_STOP ? fd_take(&caller) : -1;
    }
}

static bool turn(struct pool *pool, struct error *error)
{
    enum { SIGNALS, CALLERS, SLOTS };
    struct pollfd waits[SLOTS + MOST_SLOTS] = {{pool->signals, POLLIN, 0},
                                               {pool->listener, POLLIN, 0}};
    size_t used = 0;
    for (size_t i = 0; i < MOST_SLOTS; i++) {
        waits[SLOTS + i] =
            (struct pollfd){pool->slots[i].phase ? pool->slots[i].link : -1, POLLIN, 0};
        used = pool->slots[i].phase ? i + 1 : used;
    }
    int64_t idle_at = pool->state.idle_ms == NO_LIMIT || !pool->announced
                          ? NEVER
                          : pool->last_used + (int64_t)pool->state.idle_ms * MILLISECOND;
    bool lacking = count(pool, SLOT_BOOTING) == 0 && count(pool, SLOT_READY) < pool->state.size &&
                   find(pool, SLOT_NONE);
    if (poll(waits, SLOTS + used,
             clock_poll_timeout(
                 MIN(idle_at, lacking ? pool->refill_at : clock_now() + CHECK_INTERVAL))) < 0 &&
        errno != EINTR)
        return fail_errno(error, "the pool cannot wait");
    pool->over |= waits[SIGNALS].revents || (clock_now() >= idle_at && !waits[CALLERS].revents);
    for (size_t i = 0; i < used; i++)
        if (waits[SLOTS + i].revents && !hear_slot(pool, &pool->slots[i], error))
            return false;
    if (waits[CALLERS].revents)
        hear_caller(pool);
    else
        pool->over |= is_outdated(pool);
    return true;
}

/* Runs that have leased a sandbox go on. */
static void shut_down(struct pool *pool)
{
    unlinkat(pool->directory, pool->name, 0);
    fd_close(&pool->listener);
    for_each_in (slot, pool->slots)
        if (slot->phase)
            shutdown(slot->link, SHUT_WR);
    int64_t deadline = clock_now() + CHECK_INTERVAL;
    for_each_in (slot, pool->slots) {
        if (slot->phase && slot->phase != SLOT_LEASED &&
            poll(&(struct pollfd){slot->link, 0, 0}, 1, clock_poll_timeout(deadline)) == 0)
            kill(slot->pid, SIGKILL);

        if (slot->phase)
            close(slot->link);
    }
    fd_close(&pool->stopper);
}

static bool run(struct pool *pool, struct error *error)
{
    sigset_t ending;
    sigemptyset(&ending);
    const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
    for_each_in (number, numbers)
        sigaddset(&ending, *number);
    /* With cgroup version 2, this moves bx into a leaf, so that its slots can have groups. */
    struct host_mounts mounts;
    struct limits limits;
    limits_init(&limits, pool->wanted->policy, &(struct engine){0}, false);
    bool going = host_mounts_read(&mounts, pool->arena, error);
    if (going)
        cgroup_create(&limits.cgroup, pool->arena, &mounts, "pool", limits.held, true);
    going = going && ((signal(SIGCHLD, SIG_IGN) != SIG_ERR &&
                       sigprocmask(SIG_BLOCK, &ending, &pool->caller_mask) == 0 &&
                       (pool->signals = signalfd(-1, &ending, SFD_CLOEXEC)) >= 0) ||
                      fail_errno(error, "cannot take over signals"));
    cgroup_remove_groups(&limits.cgroup);
    while (going && !pool->over)
        going = keep_size(pool, error) && (pool->over || turn(pool, error));
    shut_down(pool);
    if (count(pool, SLOT_LEASED) == 0)
        cgroup_destroy(&limits.cgroup);
    fd_close(&pool->signals);
    return going && (pool->announced || fail(error, "the pool was stopped before it was ready"));
}

static bool resize_other(const struct pool *pool, struct error *error)
{
    struct pool_state state;
    char bytes[sizeof state];
    auto_fd other =
        pool_ask(pool->directory, pool->name,
                 &(struct pool_request){ASK_RESIZE, pool->wanted->size, pool->wanted->idle_ms});
    if (other < 0 ||
        poll(&(struct pollfd){other, POLLIN, 0}, 1, (int)(LONGEST_START / MILLISECOND)) <= 0 ||
        !pool_parse_state(&state, bytes, read(other, bytes, sizeof bytes)))
        return fail(error, "a pool of this shape is there already, and does not answer");
    if (*state.failure)
        return fail(error, "%.500s", state.failure);
    pool->wanted->on_ready(pool->wanted->argument);
    return true;
}

bool pool_serve(struct arena *arena, const struct pool_options *wanted, struct error *error)
{
    struct pool *pool = arena_alloc(arena, sizeof *pool);
    auto_fd directory = -1;
    const char *stamp = wanted->backend->pool->engine_stamp(arena, error);
    if (!stamp || (directory = pool_directory(arena, error)) < 0)
        return false;
    pool->arena = arena;
    pool->wanted = wanted;
    pool->directory = directory;
    pool->signals = pool->stopper = -1;
    pool->name = pool_name(arena, wanted->policy, stamp);
    pool->state =
        (struct pool_state){.pid = getpid(), .size = wanted->size, .idle_ms = wanted->idle_ms};
    snprintf(pool->state.shape, sizeof pool->state.shape, "%s", pool_shape(arena, wanted->policy));
    snprintf(pool->state.build, sizeof pool->state.build, "%s", pool_build(arena));
    auto_fd other = wanted->existing == EXISTING_REPLACE
                        ? pool_ask(directory, pool->name, &(struct pool_request){.type = ASK_STOP})
                        : -1;
    if (other >= 0)
        poll(&(struct pollfd){other, 0, 0}, 1, (int)(2 * CHECK_INTERVAL / MILLISECOND));
    if ((pool->listener = pool_listen(directory, pool->name)) >= 0)
        return run(pool, error);
    return errno == EADDRINUSE ? wanted->existing == EXISTING_KEEP || resize_other(pool, error)
                               : fail_errno(error, "cannot make the pool's socket");
}
