/* Gives a parked sandbox the run's files and network, with the rights that its init has given up.
 */
#include "backends/base/fd.h"
#include "backends/runtime/mount/calls.h"
#include "backends/runtime/network/egress.h"
#include "backends/runtime/pool/internal.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/prctl.h>
#include <unistd.h>

static bool take_rights(const struct claim *claim, struct error *error)
{
    auto_fd users = claim->offer.identity.role == BUILD_AS_ROOT
                        ? -1
                        : ioctl(claim->handles[HANDLE_MOUNTS], NS_GET_USERNS);
    return ((claim->offer.identity.role == BUILD_AS_ROOT || setns(users, CLONE_NEWUSER) == 0) &&
            prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0) ||
           fail_errno(error, "cannot enter the parked sandbox");
}

static _Noreturn void conclude(bool done, int link, const struct message *ready, const int *handles,
                               const struct error *error)
{
    if (done)
        channel_send_handles(link, ready, handles);
    else
        channel_send_failure(link, STATUS_ERROR, error);
    _exit(0);
}

/* The root is built in a copy of the caller's own mounts, and only then carried over. */
static bool build(const struct claim *claim, const struct jail *jail, struct rootfs *rootfs,
                  int *handles, struct error *error)
{
    const struct input *input = &jail->streams.input;
    /* Held until the end, so that nobody waits for the building site to be taken down. */
    if (unshare(CLONE_NEWNS) < 0 || open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC) < 0)
        return fail_errno(error, "cannot create a mount namespace");
    if (input->path)
        handles[HANDLE_INPUT] = rootfs_reopen(&jail->identity, input->path, &input->info);
    umask(0);
    if ((handles[HANDLE_ROOT] =
             rootfs_build_late(rootfs, &jail->plan, &jail->identity, &jail->host, error)) < 0)
        return false;
    return (setns(claim->handles[HANDLE_MOUNTS], CLONE_NEWNS) == 0 &&
            tree_attach(handles[HANDLE_ROOT], AT_FDCWD, GUEST_ROOT LATE_ROOT)) ||
           fail_errno(error, "cannot mount in the parked sandbox");
}

_Noreturn void furnish_files(const struct claim *claim, const struct jail *jail, int link)
{
    struct error error;
    struct rootfs rootfs = {0};
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    bool built = take_rights(claim, &error) && build(claim, jail, &rootfs, handles, &error);
    memcpy(&handles[HANDLE_TMPFS], rootfs.sized, rootfs.sized_count * sizeof *handles);
    handles[HANDLE_DISK] = rootfs.disk;
    handles[HANDLE_WORKSPACE] = rootfs.workspace_layer;
    conclude(built, link,
             &(struct message){.type = REPORT_READY, .number = rootfs.workspace_kind == MOUNT_COPY},
             handles, &error);
}

_Noreturn void furnish_network(const struct claim *claim, const struct jail *jail, int link)
{
    struct error error;
    const int network = claim->handles[HANDLE_NETWORK];
    bool furnished = take_rights(claim, &error) &&
                     (setns(network, CLONE_NEWNET) == 0 ||
                      fail_errno(&error, "cannot enter the sandbox's network")) &&
                     egress_set_up(jail->job->egress, network, &error);
    conclude(furnished, link, &(struct message){.type = REPORT_READY}, NULL, &error);
}
