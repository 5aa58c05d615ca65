/* Gives a leased sandbox the run's files and network. That takes rights which its init has given
 * up, and namespaces which bx must stay out of, so helper processes do it. */
#include "backends/base/fd.h"
#include "backends/runtime/mount/calls.h"
#include "backends/runtime/pool/internal.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/prctl.h>
#include <unistd.h>

static bool take_rights(const struct lease *lease, struct error *error)
{
    auto_fd users = lease->offer.identity.role == BUILD_AS_ROOT
                        ? -1
                        : ioctl(lease->handles[HANDLE_MOUNTS], NS_GET_USERNS);
    return ((lease->offer.identity.role == BUILD_AS_ROOT || setns(users, CLONE_NEWUSER) == 0) &&
            prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0) ||
           fail_errno(error, "cannot enter the pool's sandbox");
}

static _Noreturn void report(bool done, int link, const struct message *ready, const int *handles,
                             const struct error *error)
{
    if (done)
        channel_send_handles(link, ready, handles);
    else
        channel_send_failure(link, STATUS_ERROR, error);
    _exit(0);
}

/* The root is built in a copy of the caller's own mounts, and only then moved to the sandbox. */
static bool build(const struct lease *lease, const struct jail *jail, struct rootfs *rootfs,
                  int *root, struct error *error)
{
    /* The namespace is held until the end, so that nobody waits for it to be taken down. */
    if (unshare(CLONE_NEWNS) < 0 || open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC) < 0)
        return fail_errno(error, "cannot create a mount namespace");
    umask(0);
    if ((*root = rootfs_build_late(rootfs, &jail->root, &jail->identity, &jail->host, error)) < 0)
        return false;
    return (setns(lease->handles[HANDLE_MOUNTS], CLONE_NEWNS) == 0 &&
            tree_attach(*root, AT_FDCWD, GUEST_ROOT LATE_ROOT)) ||
           fail_errno(error, "cannot mount in the pool's sandbox");
}

_Noreturn void setup_files(const struct lease *lease, const struct jail *jail, int link)
{
    struct error error;
    struct rootfs rootfs = {0};
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    bool built =
        take_rights(lease, &error) && build(lease, jail, &rootfs, &handles[HANDLE_ROOT], &error);
    rootfs_give_handles(&rootfs, handles);
    report(built, link,
           &(struct message){.type = REPORT_READY, .number = rootfs.workspace_kind == MOUNT_COPY},
           handles, &error);
}

_Noreturn void setup_network(const struct lease *lease, const struct jail *jail, int link)
{
    struct error error;
    const int network = lease->handles[HANDLE_NETWORK];
    bool done = take_rights(lease, &error) &&
                (setns(network, CLONE_NEWNET) == 0 ||
                 fail_errno(&error, "cannot enter the sandbox's network")) &&
                egress_set_up(jail->egress, network, &error);
    report(done, link, &(struct message){.type = REPORT_READY}, NULL, &error);
}
