/* The pool's own process: keeps the keepers up to strength, and passes each caller to one. */
#include "backends/base/fd.h"
#include "backends/gvisor/runsc.h"
#include "backends/runtime/pool/internal.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

/* A boot takes a core for longer than most runs last, so a run that has just begun goes first. */
#define COURTESY (100 * MILLISECOND)
#define NEXT_LOOK (3 * SECOND)
#define AFTER_FAILURE (5 * SECOND)

enum { MOST_KEEPERS = 512, MOST_BOOTING = 2, MOST_WAITING = 16, REQUEST_MS = 200 };

struct keeper {
    int link;
    enum { KEEPER_NONE, KEEPER_BOOTING, KEEPER_READY, KEEPER_CLAIMED, KEEPER_LEAVING } phase;
    pid_t pid;      /* its own for as long as the link is open */
    uint64_t cores; /* a bit for each that its sandbox is held to */
};

struct pool {
    struct arena *arena;
    const struct pool_options *wanted;
    struct runsc runsc;
    const char *name;
    int directory, listener, signals;
    sigset_t caller_mask;
    struct keeper keepers[MOST_KEEPERS];
    int waiting[MOST_WAITING]; /* callers who are to hear when it is full */
    size_t waiting_count;
    int stopper; /* the caller who has asked it to stop, or -1 */
    struct pool_state state;
    int64_t refill_at, last_used;
    bool announced, over;
};

static unsigned count(const struct pool *pool, unsigned phase)
{
    unsigned found = 0;
    for_each_in (keeper, pool->keepers)
        found += keeper->phase == phase;
    return found;
}

static struct keeper *find(struct pool *pool, unsigned phase)
{
    for_each_in (keeper, pool->keepers)
        if (keeper->phase == phase)
            return keeper;
    return NULL;
}

/* A keeper that sees the pool go sweeps its socket, in case it was killed. */
static _Noreturn void become_keeper(const struct pool *pool, int link)
{
    const int kept[] = {link, pool->directory};
    if (setpgid(0, 0) == 0 && fd_close_others(kept, COUNT_OF(kept)) &&
        sigprocmask(SIG_SETMASK, &pool->caller_mask, NULL) == 0)
        keeper_run(pool->arena, pool->wanted->policy, link);
    if (fd_is_readable(link))
        pool_sweep(pool->directory, pool->name);
    _exit(0);
}

/* Once bx or runsc has been replaced, no run will come for this pool any more. */
static bool is_outdated(const struct pool *pool)
{
    auto_arena arena = {0};
    return !text_equal(pool_name(&arena, pool->wanted->policy, pool->runsc.path), pool->name);
}

static bool add_keeper(struct pool *pool, struct keeper *keeper, struct error *error)
{
    auto_fd ours = -1;
    auto_fd theirs = -1;
    if (!channel_open(&ours, &theirs, error))
        return false;
    pid_t child = fork();
    if (child == 0)
        become_keeper(pool, theirs);
    if (child < 0)
        return fail_errno(error, "cannot start a sandbox");
    *keeper = (struct keeper){fd_take(&ours), KEEPER_BOOTING, child, 0};
    return true;
}

/* Before the pool has been full once, a failure is the start's. Later, runs go cold for a while. */
static bool bear(struct pool *pool, const struct error *error)
{
    snprintf(pool->state.failure, sizeof pool->state.failure, "%.500s", error->message);
    pool->refill_at = clock_now() + AFTER_FAILURE;
    return pool->announced;
}

static void tell(struct pool *pool, int caller)
{
    pool->state.ready = count(pool, KEEPER_READY);
    pool->state.running = count(pool, KEEPER_CLAIMED);
    fd_send(caller, &pool->state, sizeof pool->state, NULL, 0);
}

static bool keep_size(struct pool *pool, struct error *error)
{
    unsigned size = pool->state.size;
    for (struct keeper *keeper;
         count(pool, KEEPER_READY) > size && (keeper = find(pool, KEEPER_READY));
         keeper->phase = KEEPER_LEAVING)
        shutdown(keeper->link, SHUT_WR);
    for (struct keeper *keeper; !pool->over && clock_now() >= pool->refill_at &&
                                count(pool, KEEPER_BOOTING) < MOST_BOOTING &&
                                count(pool, KEEPER_BOOTING) + count(pool, KEEPER_READY) < size &&
                                (keeper = find(pool, KEEPER_NONE));)
        if (!add_keeper(pool, keeper, error))
            return bear(pool, error);
    bool full = count(pool, KEEPER_READY) == size;
    if (full && !pool->announced) {
        if (pool->wanted->on_ready)
            pool->wanted->on_ready(pool->wanted->argument);
        pool->announced = true;
        pool->last_used = clock_now();
    }
    while ((full || *pool->state.failure) && pool->waiting_count > 0) {
        tell(pool, pool->waiting[--pool->waiting_count]);
        close(pool->waiting[pool->waiting_count]);
    }
    return true;
}

static bool hear_keeper(struct pool *pool, struct keeper *keeper, struct error *error)
{
    struct message report;
    bool booting = keeper->phase == KEEPER_BOOTING;
    if (channel_receive(keeper->link, &report, NULL) > 0 && report.type == REPORT_READY) {
        keeper->phase = booting ? KEEPER_READY : keeper->phase;
        keeper->cores = report.count;
        *pool->state.failure = '\0';
        return true;
    }
    if (keeper->phase == KEEPER_CLAIMED && !*pool->state.failure)
        pool->refill_at = 0;
    close(keeper->link);
    keeper->phase = KEEPER_NONE;
    error_set(error, "%s", *report.first ? report.first : "a sandbox was killed as it started");
    error_advise(error, "%s", report.second);
    return !booting || bear(pool, error);
}

/* If there is one, on cores that no other run of the pool's has. */
static struct keeper *choose(struct pool *pool)
{
    uint64_t busy = 0;
    for_each_in (keeper, pool->keepers)
        busy |= keeper->phase == KEEPER_CLAIMED ? keeper->cores : 0;
    for_each_in (keeper, pool->keepers)
        if (keeper->phase == KEEPER_READY && !(keeper->cores & busy))
            return keeper;
    return find(pool, KEEPER_READY);
}

static void pass_on(struct pool *pool, int caller)
{
    struct keeper *keeper;
    while ((keeper = choose(pool)) && !fd_send(keeper->link, "", 1, &caller, 1))
        keeper->phase = KEEPER_LEAVING;
    pool->last_used = clock_now();
    pool->state.served += keeper != NULL;
    pool->state.missed += keeper == NULL;
    if (keeper && count(pool, KEEPER_READY) == pool->state.size)
        pool->refill_at = MAX(pool->refill_at, pool->last_used + COURTESY);
    if (keeper)
        keeper->phase = KEEPER_CLAIMED;
}

static void hear_caller(struct pool *pool)
{
    struct pool_request request;
    char bytes[sizeof request];
    auto_fd caller = accept4(pool->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (caller < 0 || !pool_trusts(caller) ||
        poll(&(struct pollfd){caller, POLLIN, 0}, 1, REQUEST_MS) <= 0 ||
        !pool_parse_request(&request, bytes, read(caller, bytes, sizeof bytes)))
        return;
    if (request.type == ASK_CLAIM) {
        pass_on(pool, caller);
    } else if (request.type == ASK_RESIZE && pool->waiting_count < MOST_WAITING) {
        pool->state.size = request.size;
        pool->state.idle_ms = request.idle_ms;
        pool->last_used = clock_now();
        pool->waiting[pool->waiting_count++] = fd_take(&caller);
    } else {
        tell(pool, caller);
        pool->over |= request.type == ASK_STOP;
        pool->stopper = request.type == ASK_STOP ? fd_take(&caller) : -1;
    }
}

static bool turn(struct pool *pool, struct error *error)
{
    enum { SIGNALS, CALLERS, KEEPERS };
    struct pollfd waits[KEEPERS + MOST_KEEPERS] = {{pool->signals, POLLIN, 0},
                                                   {pool->listener, POLLIN, 0}};
    size_t used = 0;
    for (size_t i = 0; i < MOST_KEEPERS; i++) {
        waits[KEEPERS + i] =
            (struct pollfd){pool->keepers[i].phase ? pool->keepers[i].link : -1, POLLIN, 0};
        used = pool->keepers[i].phase ? i + 1 : used;
    }
    int64_t idle_at = pool->state.idle_ms == NO_LIMIT || !pool->announced
                          ? NEVER
                          : pool->last_used + (int64_t)pool->state.idle_ms * MILLISECOND;
    bool lacking = count(pool, KEEPER_BOOTING) == 0 &&
                   count(pool, KEEPER_READY) < pool->state.size && find(pool, KEEPER_NONE);
    if (poll(waits, KEEPERS + used,
             clock_poll_timeout(
                 MIN(idle_at, lacking ? pool->refill_at : clock_now() + NEXT_LOOK))) < 0 &&
        errno != EINTR)
        return fail_errno(error, "the pool cannot wait");
    pool->over |= waits[SIGNALS].revents || (clock_now() >= idle_at && !waits[CALLERS].revents);
    for (size_t i = 0; i < used; i++)
        if (waits[KEEPERS + i].revents && !hear_keeper(pool, &pool->keepers[i], error))
            return false;
    if (waits[CALLERS].revents)
        hear_caller(pool);
    else
        pool->over |= is_outdated(pool);
    return true;
}

/* Runs that are under way go on. */
static void wind_up(struct pool *pool)
{
    unlinkat(pool->directory, pool->name, 0);
    fd_close(&pool->listener);
    for_each_in (keeper, pool->keepers)
        if (keeper->phase)
            shutdown(keeper->link, SHUT_WR);
    int64_t deadline = clock_now() + NEXT_LOOK;
    for_each_in (keeper, pool->keepers) {
        if (keeper->phase && keeper->phase != KEEPER_CLAIMED &&
            poll(&(struct pollfd){keeper->link, 0, 0}, 1, clock_poll_timeout(deadline)) == 0)
            kill(keeper->pid, SIGKILL);

        if (keeper->phase)
            close(keeper->link);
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
    /* With version 2, this is where bx steps aside so that its keepers can have groups. */
    struct host_mounts mounts;
    struct limits limits;
    limits_init(&limits, pool->wanted->policy, NULL);
    bool going = host_mounts_read(&mounts, pool->arena, error);
    if (going)
        cgroup_create(&limits.cgroup, pool->arena, &mounts, "pool", limits.held);
    going = going && ((signal(SIGCHLD, SIG_IGN) != SIG_ERR &&
                       sigprocmask(SIG_BLOCK, &ending, &pool->caller_mask) == 0 &&
                       (pool->signals = signalfd(-1, &ending, SFD_CLOEXEC)) >= 0) ||
                      fail_errno(error, "cannot take over signals"));
    cgroup_remove_groups(&limits.cgroup);
    while (going && !pool->over)
        going = keep_size(pool, error) && (pool->over || turn(pool, error));
    wind_up(pool);
    if (count(pool, KEEPER_CLAIMED) == 0)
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
    if (!runsc_find(&pool->runsc, arena, error) || (directory = pool_directory(arena, error)) < 0)
        return false;
    pool->arena = arena;
    pool->wanted = wanted;
    pool->directory = directory;
    pool->signals = pool->stopper = -1;
    pool->name = pool_name(arena, wanted->policy, pool->runsc.path);
    pool->state =
        (struct pool_state){.pid = getpid(), .size = wanted->size, .idle_ms = wanted->idle_ms};
    snprintf(pool->state.shape, sizeof pool->state.shape, "%s", pool_shape(arena, wanted->policy));
    snprintf(pool->state.build, sizeof pool->state.build, "%s", pool_build(arena));
    auto_fd other = wanted->rival == RIVAL_ENDS
                        ? pool_ask(directory, pool->name, &(struct pool_request){.type = ASK_STOP})
                        : -1;
    if (other >= 0)
        poll(&(struct pollfd){other, 0, 0}, 1, (int)(2 * NEXT_LOOK / MILLISECOND));
    if ((pool->listener = pool_listen(directory, pool->name)) >= 0)
        return run(pool, error);
    return errno == EADDRINUSE ? wanted->rival == RIVAL_STAYS || resize_other(pool, error)
                               : fail_errno(error, "cannot make the pool's socket");
}
