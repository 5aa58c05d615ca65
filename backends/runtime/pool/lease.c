/* A run's side: takes a parked sandbox, and becomes its supervisor. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/gvisor/gvisor.h"
#include "backends/runtime/limits/usage.h"
#include "backends/runtime/pool/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/wait.h>
#include <unistd.h>

/* A pool or a guest that is slower than this is no better than a cold start. */
enum { POOL_MS = 250, GUEST_MS = 2000 };

static bool can_be_read(int fd, int wait_ms)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, wait_ms) > 0;
}

bool claim_take(struct claim *claim, const struct job *job, const char *runsc)
{
    struct message ready;
    /* A late root is entered by chroot, under which some of the calls that can be allowed would
     * fail. */
    auto_fd directory =
        job->policy->seccomp_allow.count > 0 ? -1 : pool_directory(job->arena, NULL);
    *claim = (struct claim){
        .keeper = directory < 0 ? -1
                                : pool_ask(directory, pool_name(job->arena, job->policy, runsc),
                                           &(struct pool_request){.type = ASK_CLAIM})};
    channel_no_handles(claim->handles);
    if (claim->keeper >= 0 && can_be_read(claim->keeper, POOL_MS) &&
        channel_receive(claim->keeper, &ready, claim->handles) > 0 &&
        can_be_read(claim->keeper, POOL_MS) &&
        read(claim->keeper, &claim->offer, sizeof claim->offer) == sizeof claim->offer)
        return true;
    claim_release(claim);
    return false;
}

/* The caller may have been given a cgroup where the pool has none. */
static bool could_do_better(const struct claim *claim, struct jail *jail)
{
    struct limits own = jail->limits;
    bool lacking = false;
    bool better = false;
    for (int limit = 0; limit < CGROUP_LIMITS; limit++)
        lacking |= own.held[limit].value != NO_LIMIT && !claim->offer.versions[limit];
    if (lacking)
        cgroup_create(&own.cgroup, &jail->groundwork_arena, &jail->host, jail->job->id, own.held);
    for (int limit = 0; limit < CGROUP_LIMITS; limit++)
        better |= own.cgroup.holder[limit] && !claim->offer.versions[limit];
    cgroup_destroy(&own.cgroup);
    return better;
}

bool claim_adopt(struct claim *claim, struct jail *jail, struct result *result)
{
    struct limits *limits = &jail->limits;
    if (claim->offer.identity.role != jail->identity.role || could_do_better(claim, jail))
        return fail(&result->error, "the pool's sandbox is not as this run's would be");
    jail->identity = claim->offer.identity;
    limits->cores = (struct cores){
        .allowed = claim->offer.cores, .set = claim->offer.cores, .pinned = claim->offer.pinned};
    for (int limit = 0; limit < CGROUP_LIMITS; limit++)
        if (claim->offer.versions[limit])
            cgroup_borrow(&limits->cgroup, limit, claim->handles[HANDLE_CGROUP + limit],
                          claim->offer.versions[limit], limits->held);
    return true;
}

/* False too if a signal has ended the run meanwhile. */
static bool await_ready(struct supervisor *supervisor, int link, int64_t patience,
                        struct message *report, struct result *result)
{
    struct pollfd waits[] = {{link, POLLIN, 0}, {supervisor->signals, POLLIN, 0}};
    int64_t deadline = clock_now() + patience;
    while (supervisor->phase != PHASE_DONE &&
           poll(waits, COUNT_OF(waits), clock_poll_timeout(deadline)) > 0 && !waits[0].revents)
        signals_handle(supervisor, result);
    *report = (struct message){0};
    if (waits[0].revents &&
        channel_receive(link, report, link == supervisor->guest ? NULL : supervisor->handles) > 0 &&
        report->type == REPORT_READY)
        return true;
    error_set(&result->error, "%s",
              *report->first ? report->first : "the parked sandbox does not answer");
    return fail_advising(&result->error, "%s", report->second);
}

static bool delegate(struct claim *claim, const struct jail *jail, bool files,
                     struct supervisor *supervisor, struct message *report, struct result *result)
{
    auto_fd ours = -1;
    auto_fd theirs = -1;
    if (!channel_open(&ours, &theirs, &result->error))
        return false;
    pid_t helper = claim->helpers[files] = fork();
    if (helper == 0)
        (files ? furnish_files : furnish_network)(claim, jail, theirs);
    fd_close(&theirs);
    return helper < 0 ? fail_errno(&result->error, "cannot furnish the sandbox")
                      : await_ready(supervisor, ours, LONGEST_START, report, result);
}

/* Every parked sandbox has a terminal, whether or not its run has one. */
static bool fit_terminal(const struct jail *jail, int master, struct error *error)
{
    const struct terminal *terminal = &jail->streams.terminal;
    return terminal->outer < 0 ||
           (tcsetattr(master, TCSANOW, &terminal->initial) == 0 &&
            ioctl(master, TIOCSWINSZ, &terminal->size) == 0) ||
           fail_errno(error, "cannot make a terminal for the command");
}

/* Links would lead elsewhere from the guest's first root. Returns whether there were any. */
static bool resolve_places(struct arena *arena, int root, struct strings *places)
{
    const char *top = path_link_target(arena, AT_FDCWD, fd_name(root).path);
    bool changed = false;
    for_each (place, places) {
        auto_fd opened = fd_open(root, *place, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
        const char *path =
            opened < 0 || !top ? NULL : path_link_target(arena, AT_FDCWD, fd_name(opened).path);
        if (path && (path = path_below(path, top)) && !text_equal(path, *place + 1)) {
            *place = path_join(arena, "/", path);
            changed = true;
        }
    }
    return changed;
}

/* `job` may be NULL. */
static bool order_guest(const struct supervisor *supervisor, enum message_type order,
                        const struct guest_job *job, struct error *error)
{
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    auto_fd file = handles[HANDLE_GUEST_JOB] =
        job ? guest_job_write(job, supervisor->job->arena, error) : -1;
    return (!job || file >= 0) &&
           (channel_send_handles(supervisor->guest, &(struct message){.type = order}, handles) ||
            fail_errno(error, "the parked sandbox has died"));
}

/* The guest answers once it has made its mounts, which also shows that it is alive. */
static bool settle_guest(struct jail *jail, struct guest_job *job, struct supervisor *supervisor,
                         struct result *result)
{
    const int root = supervisor->handles[HANDLE_ROOT];
    bool changed = resolve_places(jail->job->arena, root, &job->writable);
    changed |= resolve_places(jail->job->arena, root, &job->runnable);
    if (!order_guest(supervisor, ORDER_SETTLE, changed ? job : NULL, &result->error))
        return false;
    channel_offer(supervisor->channel, &(struct message){.type = ORDER_ADOPT,
                                                         .count = jail->job->policy->timeout_ms,
                                                         .number = jail->plan.writes_host});
    return await_ready(supervisor, supervisor->guest, GUEST_MS * MILLISECOND, &(struct message){0},
                       result);
}

bool claim_furnish(struct claim *claim, struct jail *jail, struct supervisor *supervisor,
                   struct result *result)
{
    struct message ready;
    supervisor->channel = fd_take(&claim->handles[HANDLE_CHANNEL]);
    supervisor->guest = fd_take(&claim->handles[HANDLE_GUEST]);
    const enum handle taken[] = {HANDLE_INIT, HANDLE_PROC, HANDLE_TERMINAL};
    for_each_in (handle, taken)
        supervisor->handles[*handle] = fd_take(&claim->handles[*handle]);
    struct guest_job *job = gvisor_late_job(jail);
    bool settled = order_guest(supervisor, ORDER_ADOPT, job, &result->error) &&
                   fit_terminal(jail, supervisor->handles[HANDLE_TERMINAL], &result->error) &&
                   delegate(claim, jail, true, supervisor, &ready, result);
    result_lap(result, "build");
    settled = settled && settle_guest(jail, job, supervisor, result);
    /* The broker is furnished only once, and an archive on standard input is read only once. */
    claim->committed = settled && (jail->job->egress || jail->job->hooks);
    result->warm = settled;
    /* The boot is not charged to the command. */
    if (settled && jail->limits.watch_cpu)
        jail->limits.cpu_used_us =
            usage_measure(supervisor->handles[HANDLE_PROC], USAGE_CPU).cpu_us;
    settled = settled &&
              (!jail->job->egress ||
               delegate(claim, jail, false, supervisor, &(struct message){0}, result)) &&
              reports_take_parked(supervisor, &ready, result);
    settled |= supervisor->phase == PHASE_DONE;
    claim->committed |= settled;
    return settled;
}

void claim_release(struct claim *claim)
{
    for_each_in (helper, claim->helpers)
        if (*helper > 0 && kill(*helper, SIGKILL) == 0)
            TEMP_FAILURE_RETRY(waitpid(*helper, NULL, 0));
    for_each_in (handle, claim->handles)
        fd_close(handle);
    fd_close(&claim->keeper);
}
