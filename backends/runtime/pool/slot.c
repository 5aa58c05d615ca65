/* The parent of one parked sandbox. Once that is claimed, it outlives the pool if need be. */
#include "backends/base/fd.h"
#include "backends/gvisor/gvisor.h"
#include "backends/runtime/pool/internal.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* First its call, which is answered with the order to park, and then that it has. */
static bool hear_guest(struct supervisor *supervisor, bool *parked, struct error *error)
{
    struct message report = {.type = ORDER_PARK};
    int handles[HANDLE_COUNT];
    if (supervisor->guest >= 0) {
        *parked =
            channel_receive(supervisor->guest, &report, NULL) > 0 && report.type == REPORT_READY;
        return *parked || fail(error, "runsc could not start the sandbox: %s", report.first);
    }
    channel_no_handles(handles);
    handles[HANDLE_GUEST_JOB] = supervisor->engine->guest_job;
    supervisor->guest =
        accept4(supervisor->handles[HANDLE_GUEST_SOCKET], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    fd_close(&supervisor->handles[HANDLE_GUEST_SOCKET]);
    return channel_send_handles(supervisor->guest, &report, handles) ||
           fail_errno(error, "cannot hear the guest");
}

static bool await_guest(struct jail *jail, struct supervisor *supervisor, struct result *result)
{
    int64_t deadline = clock_now() + LONGEST_START;
    bool parked = false;
    while (!parked && supervisor->phase <= PHASE_BOOTING) {
        struct pollfd waits[] = {
            {supervisor->channel, POLLIN, 0},
            {supervisor->guest < 0 ? supervisor->handles[HANDLE_GUEST_SOCKET] : supervisor->guest,
             POLLIN, 0},
            {jail->engine->berth->pool, POLLIN, 0}};
        if (poll(waits, COUNT_OF(waits), clock_poll_timeout(deadline)) <= 0 || waits[2].revents)
            return fail(&result->error, "runsc takes too long to start the sandbox");
        if (waits[1].revents ? !hear_guest(supervisor, &parked, &result->error)
                             : !reports_hear_init(supervisor, result))
            return false;
    }
    return parked;
}

static void hand_over(const struct jail *jail, struct supervisor *supervisor, int init, int caller)
{
    const struct limits *limits = &jail->limits;
    struct offer offer = {jail->identity, limits->cores.set, limits->cores.pinned, {0}};
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    const enum handle passed[] = {HANDLE_PROC, HANDLE_MOUNTS, HANDLE_NETWORK, HANDLE_TERMINAL};
    for_each_in (handle, passed)
        handles[*handle] = supervisor->handles[*handle];
    handles[HANDLE_INIT] = init;
    handles[HANDLE_CHANNEL] = supervisor->channel;
    handles[HANDLE_GUEST] = supervisor->guest;
    for (int limit = 0; limit < CGROUP_LIMITS; limit++) {
        const struct cgroup_node *node = limits->cgroup.holder[limit];
        offer.versions[limit] = node ? node->version : 0;
        handles[HANDLE_CGROUP + limit] = node ? node->directory : -1;
    }
    if (channel_send_handles(caller, &(struct message){.type = REPORT_READY}, handles))
        fd_send(caller, &offer, sizeof offer, NULL, 0);
    /* Init ends when its channel closes, as it must if the caller is killed. */
    fd_close(&supervisor->channel);
    fd_close(&supervisor->guest);
}

/* Returns whether `watched` can be read, rather than the sandbox has ended or a signal has come. */
static bool await(const struct supervisor *supervisor, int watched, int init)
{
    struct pollfd waits[] = {{watched, POLLIN, 0},
                             {init, POLLIN, 0},
                             {supervisor->guest, POLLIN, 0},
                             {supervisor->signals, POLLIN, 0}};
    struct result unused = {0};
    struct supervisor listening = *supervisor;
    while (listening.phase != PHASE_DONE && poll(waits, COUNT_OF(waits), -1) > 0 &&
           !waits[1].revents && !waits[2].revents) {
        if (waits[0].revents)
            return true;
        signals_handle(&listening, &unused);
    }
    return false;
}

bool keeper_hold(struct jail *jail, struct supervisor *supervisor, struct result *result)
{
    const int pool = jail->engine->berth->pool;
    auto_fd init = (int)syscall(SYS_pidfd_open, supervisor->init, 0);
    auto_fd caller = -1;
    if (init < 0)
        return fail_errno(&result->error, "cannot watch the sandbox");
    if (!await_guest(jail, supervisor, result))
        return false;
    struct message ready = {.type = REPORT_READY};
    for (size_t core = 0; core < CPU_SETSIZE; core++)
        ready.count |= (uint64_t)(CPU_ISSET(core, &jail->limits.cores.set) != 0)
                       << core % (CHAR_BIT * sizeof ready.count);
    channel_send(pool, &ready);
    if (await(supervisor, pool, init) && fd_receive(pool, &(char){0}, 1, &caller) && caller >= 0) {
        hand_over(jail, supervisor, init, caller);
        /* The caller reads its cgroups after init has ended. */
        await(supervisor, caller, -1);
    }
    return true;
}

void keeper_run(struct arena *arena, const struct policy *policy, int link)
{
    const struct policy bare = {.untrusted = true,
                                .uid = policy->uid,
                                .gid = policy->gid,
                                .apparmor = policy->apparmor,
                                .workspace = WORKSPACE_NONE,
                                .network =
                                    policy->network == NETWORK_HOST ? NETWORK_HOST : NETWORK_NONE,
                                .memory_bytes = policy->memory_bytes,
                                .millicores = policy->millicores,
                                .pids = policy->pids,
                                .disk_bytes = 1 << 20,
                                .require_hard = policy->require_hard};
    const struct job job = {.arena = arena,
                            .policy = &bare,
                            .id = job_new_id(arena),
                            .argv = (const char *[]){"", NULL},
                            .no_input = true};
    struct result result = {0};
    if (!gvisor_park(&job, policy, &(struct berth){link}, &result))
        channel_send_failure(link, STATUS_ERROR, &result.error);
}
