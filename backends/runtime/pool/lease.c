/* Leases a sandbox from a pool, and turns it into the run's jail. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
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

bool lease_request(struct lease *lease, const struct jail *jail, const char *engine_stamp)
{
    const struct policy *policy = jail->plan->policy;
    struct message ready;
    /* A late root is entered by chroot. After that, some of the calls that a policy can allow would
     * fail, and a second command could not be confined. */
    bool eligible = policy->seccomp_allow.count == 0 && jail->options->only_command;
    auto_fd directory = eligible ? pool_directory(jail->arena, NULL) : -1;
    if (directory < 0)
        return false;
    *lease =
        (struct lease){.held = true,
                       .slot = pool_ask(directory, pool_name(jail->arena, policy, engine_stamp),
                                        &(struct pool_request){.type = ASK_LEASE})};
    channel_no_handles(lease->handles);
    if (lease->slot >= 0 && can_be_read(lease->slot, POOL_MS) &&
        channel_receive(lease->slot, &ready, lease->handles) > 0 &&
        can_be_read(lease->slot, POOL_MS) &&
        read(lease->slot, &lease->offer, sizeof lease->offer) == sizeof lease->offer)
        return true;
    lease_release(lease);
    return false;
}

/* The caller may have been given a cgroup where the pool has none. */
static bool cold_start_is_stricter(const struct lease *lease, const struct jail *jail)
{
    struct limits own = jail->limits;
    bool lacking = false;
    bool stricter = false;
    for (int limit = 0; limit < CGROUP_LIMITS; limit++)
        lacking |= own.held[limit].value != NO_LIMIT && !lease->offer.versions[limit];
    if (lacking)
        cgroup_create(&own.cgroup, jail->arena, &jail->host, jail->options->id, own.held, true);
    for (int limit = 0; limit < CGROUP_LIMITS; limit++)
        stricter |= own.cgroup.holder[limit] && !lease->offer.versions[limit];
    cgroup_destroy(&own.cgroup);
    return stricter;
}

static bool take_over(struct lease *lease, struct jail *jail, struct result *result)
{
    const enum handle taken[] = {HANDLE_INIT, HANDLE_PROC, HANDLE_TERMINAL};
    struct limits *limits = &jail->limits;
    if (lease->offer.identity.role != jail->identity.role || cold_start_is_stricter(lease, jail))
        return fail(&result->error, "the pool's sandbox is not as this run's would be");
    jail->identity = lease->offer.identity;
    limits->cores = (struct cores){
        .allowed = lease->offer.cores, .set = lease->offer.cores, .pinned = lease->offer.pinned};
    for (int limit = 0; limit < CGROUP_LIMITS; limit++)
        if (lease->offer.versions[limit])
            cgroup_borrow(&limits->cgroup, limit, lease->handles[HANDLE_CGROUP + limit],
                          lease->offer.versions[limit], limits->held);
    jail->channel = fd_take(&lease->handles[HANDLE_CHANNEL]);
    jail->guest = fd_take(&lease->handles[HANDLE_GUEST]);
    jail->command_channel = &jail->guest;
    for_each_in (handle, taken)
        jail->handles[*handle] = fd_take(&lease->handles[*handle]);
    /* Every sandbox of a pool has a terminal, and its engine logs to that. */
    engine_log_redirect(&jail->log, jail->handles[HANDLE_TERMINAL]);
    terminal_copy_size(jail->has_terminal ? jail->handles[HANDLE_TERMINAL] : -1);
    return jail_complete_limits(jail, result);
}

/* Runs setup_files or setup_network in a helper, and adds what that sends to the jail's handles. */
static bool set_up(struct lease *lease, struct jail *jail, bool files, struct message *report,
                   struct result *result)
{
    static const char silent[] = "the pool's sandbox does not answer";
    auto_fd ours = -1;
    auto_fd theirs = -1;
    if (!channel_open(&ours, &theirs, &result->error))
        return false;
    pid_t helper = lease->helpers[files] = fork();
    if (helper == 0)
        (files ? setup_files : setup_network)(lease, jail, theirs);
    fd_close(&theirs);
    if (helper < 0)
        return fail_errno(&result->error, "cannot set up the pool's sandbox");
    if (!jail_await(jail, ours, clock_now() + LONGEST_START, silent, result))
        return false;
    if (channel_receive(ours, report, jail->handles) > 0 && report->type == REPORT_READY)
        return true;
    error_set(&result->error, "%s", *report->first ? report->first : silent);
    return fail_advising(&result->error, "%s", report->second);
}

/* The guest mounts these from its first root, where links in them would lead elsewhere. */
static void resolve_places(struct arena *arena, int root, struct strings *places)
{
    const char *top = path_link_target(arena, AT_FDCWD, fd_name(root).path);
    for_each (place, places) {
        auto_fd opened = fd_open(root, *place, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
        const char *path =
            opened < 0 || !top ? NULL : path_link_target(arena, AT_FDCWD, fd_name(opened).path);
        if (path && (path = path_below(path, top)))
            *place = path_join(arena, "/", path);
    }
}

/* The guest answers once it has made its mounts, which also shows that it is alive. */
static bool mount_in_guest(struct jail *jail, struct guest_config *config, struct result *result)
{
    result_lap(result, "build");
    resolve_places(jail->arena, jail->handles[HANDLE_ROOT], &config->writable);
    resolve_places(jail->arena, jail->handles[HANDLE_ROOT], &config->runnable);
    config->settings.late_root = true;
    channel_offer(jail->channel, &(struct message){.type = ORDER_SET_WRITES_HOST,
                                                   .number = jail->plan->writes_host});
    return guest_send_config(jail, ORDER_MOUNT_ROOT, config, &result->error) &&
           guest_await_ready(jail, GUEST_MS * MILLISECOND, result);
}

bool lease_adopt(struct lease *lease, struct jail *jail, struct guest_config *config,
                 struct result *result)
{
    struct message built;
    result->warm = take_over(lease, jail, result) && set_up(lease, jail, true, &built, result) &&
                   mount_in_guest(jail, config, result);
    /* The broker takes its sockets only once, and a hook reads standard input only once. */
    lease->committed =
        result->warm || (result->status == STATUS_SIGNALED && result->forwarded_signal);
    if (!result->warm ||
        (jail->egress && !set_up(lease, jail, false, &(struct message){0}, result)))
        return false;
    result_lap(result, "boot");
    return jail_take_built(jail, &built, result);
}

void lease_abandon(struct lease *lease, struct jail *jail)
{
    /* A signal that has come meanwhile must not be dropped. */
    signals_release(jail);
    jail_destroy(jail, &(struct result){0});
    lease_release(lease);
}

void lease_release(struct lease *lease)
{
    if (!lease->held)
        return;
    for_each_in (helper, lease->helpers)
        if (*helper > 0 && kill(*helper, SIGKILL) == 0)
            TEMP_FAILURE_RETRY(waitpid(*helper, NULL, 0));
    channel_close_handles(lease->handles);
    fd_close(&lease->slot);
    lease->held = false;
}
