/* A slot process: the parent of one sandbox of the pool. Once a run has leased the sandbox, the
 * slot process outlives the pool if it has to. */
#include "backends/base/fd.h"
#include "backends/runtime/pool/internal.h"

#include <sys/syscall.h>
#include <unistd.h>

static void hand_over(struct jail *jail, int init, int caller)
{
    const struct limits *limits = &jail->limits;
    struct offer offer = {jail->identity, limits->cores.set, limits->cores.pinned, {0}};
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    const enum handle passed[] = {HANDLE_PROC, HANDLE_MOUNTS, HANDLE_NETWORK, HANDLE_TERMINAL};
    for_each_in (handle, passed)
        handles[*handle] = jail->handles[*handle];
    handles[HANDLE_INIT] = init;
    handles[HANDLE_CHANNEL] = jail->channel;
    handles[HANDLE_GUEST] = jail->guest;
    for (int limit = 0; limit < CGROUP_LIMITS; limit++) {
        const struct cgroup_node *node = limits->cgroup.holder[limit];
        offer.versions[limit] = node ? node->version : 0;
        handles[HANDLE_CGROUP + limit] = node ? node->directory : -1;
    }
    if (channel_send_handles(caller, &(struct message){.type = REPORT_READY}, handles))
        fd_send(caller, &offer, sizeof offer, NULL, 0);
    /* Init ends when its channel closes, as it must if the caller is killed. */
    fd_close(&jail->channel);
    fd_close(&jail->guest);
}

/* Returns true when `watched` can be read, and false if the sandbox or a signal has ended the wait.
 */
static bool await(struct jail *jail, int watched, int init)
{
    struct pollfd waits[] = {{watched, POLLIN, 0},
                             {init, POLLIN, 0},
                             {jail->guest, POLLIN, 0},
                             {jail->signals, POLLIN, 0}};
    struct result unused = {0};
    while (!jail->ended && poll(waits, COUNT_OF(waits), -1) > 0 && !waits[1].revents &&
           !waits[2].revents) {
        if (waits[0].revents)
            return true;
        signals_handle(jail, &unused);
    }
    return false;
}

static uint64_t core_bits(const struct cores *cores)
{
    uint64_t bits = 0;
    for (size_t core = 0; core < CPU_SETSIZE; core++)
        bits |= (uint64_t)(CPU_ISSET(core, &cores->set) != 0) << core % (CHAR_BIT * sizeof bits);
    return bits;
}

static bool await_lease(struct jail *jail, int pool, struct error *error)
{
    auto_fd init = (int)syscall(SYS_pidfd_open, jail->init, 0);
    auto_fd caller = -1;
    if (init < 0)
        return fail_errno(error, "cannot watch the sandbox");
    channel_send(pool,
                 &(struct message){.type = REPORT_READY, .count = core_bits(&jail->limits.cores)});
    if (await(jail, pool, init) && fd_receive(pool, &(char){0}, 1, &caller) && caller >= 0) {
        hand_over(jail, init, caller);
        /* The caller reads the cgroups after init has ended, so they stay until it hangs up. */
        await(jail, caller, -1);
    }
    return true;
}

void slot_run(struct arena *arena, const struct pool_options *options, int link)
{
    const struct policy *served = options->policy;
    const struct policy bare = {.untrusted = true,
                                .uid = served->uid,
                                .gid = served->gid,
                                .apparmor = served->apparmor,
                                .workspace = WORKSPACE_NONE,
                                .network =
                                    served->network == NETWORK_HOST ? NETWORK_HOST : NETWORK_NONE,
                                .memory_bytes = served->memory_bytes,
                                .millicores = served->millicores,
                                .pids = served->pids,
                                .disk_bytes = 1 << 20,
                                .require_hard = served->require_hard};
    /* It is for one command, which only the run that leases it will know. */
    const struct sandbox_options for_one = {.id = text_unique_id(arena),
                                            .only_command = &(struct command){.no_input = true}};
    struct result result = {.status = STATUS_ERROR};
    const struct plan *plan = plan_for_policy(arena, &bare, options->backend, &result.error);
    struct jail jail;
    bool ready = false;
    if (plan) {
        jail_init(&jail, plan, &for_one, NULL);
        jail.cancel = link;
        ready = options->backend->pool->create_early(&jail, served, &result) &&
                guest_await_ready(&jail, LONGEST_START, &result) &&
                await_lease(&jail, link, &result.error);
        jail_destroy(&jail, &result);
    }
    if (!ready && !result.forwarded_signal)
        channel_send_failure(link, STATUS_ERROR, &result.error);
}
