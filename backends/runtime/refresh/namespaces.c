/* Moves the worker between the sandbox's mount namespace and a copy of it for making stand-ins. */
#include "backends/base/fd.h"
#include "backends/base/units.h"
#include "backends/runtime/mount/calls.h"
#include "backends/runtime/mount/masks.h"
#include "backends/runtime/refresh/internal.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <unistd.h>

/* The most that the writable stand-ins of one refresh can hold. */
#define WRITABLE_BYTES MIB

static bool join(const struct refresher *refresher, int namespace)
{
    return setns(namespace, CLONE_NEWNS) == 0 && fchdir(refresher->host_root) == 0 &&
           chroot(".") == 0;
}

static int sandbox_namespace(const struct refresher *refresher)
{
    return refresher->job->jail->handles[HANDLE_MOUNTS];
}

bool namespaces_enter_sandbox(struct refresher *refresher)
{
    const int mounts = sandbox_namespace(refresher);
    const bool is_root = refresher->job->jail->identity.role == BUILD_AS_ROOT;
    auto_fd owner = is_root ? -1 : ioctl(mounts, NS_GET_USERNS);
    umask(0);
    return ((refresher->host_root = open("/", O_PATH | O_CLOEXEC)) >= 0 &&
            (is_root || setns(owner, CLONE_NEWUSER) == 0) && join(refresher, mounts)) ||
           fail_errno(refresher->error, "cannot enter the sandbox's namespaces");
}

/* A file can be bound only from a mount that is attached. The jail's root is not shared, so what is
 * mounted on its /proc stays in the copy. */
static bool open_staging(struct refresher *refresher)
{
    auto_fd process = open("/proc/self", O_PATH | O_CLOEXEC);
    auto_fd staging = rootfs_create_tmpfs(refresher->arena, NO_LIMIT);
    auto_fd disk = rootfs_create_tmpfs(refresher->arena, WRITABLE_BYTES);
    if (process < 0 || staging < 0 || disk < 0 ||
        setns(sandbox_namespace(refresher), CLONE_NEWNS) < 0 || unshare(CLONE_NEWNS) < 0 ||
        !tree_attach(staging, AT_FDCWD, "proc") || mkdirat(staging, "disk", 0755) < 0 ||
        !tree_attach(disk, staging, "disk") ||
        (refresher->staging_namespace = openat(process, "ns/mnt", O_RDONLY | O_CLOEXEC)) < 0)
        return false;
    refresher->staging = fd_take(&staging);
    return true;
}

int namespaces_make_stand_in(struct refresher *refresher, const struct plan_mask *mask,
                             int original, const struct stat *info)
{
    const struct identity *identity = &refresher->job->jail->identity;
    /* A frozen file is covered by itself. */
    if (mask->kind == MASK_FREEZE)
        return mask_make_stand_in(identity, mask, original, info, &refresher->names);
    bool entered = (refresher->staging >= 0 ? setns(refresher->staging_namespace, CLONE_NEWNS) == 0
                                            : open_staging(refresher)) &&
                   fchdir(refresher->staging) == 0;
    auto_fd tree =
        entered ? mask_make_stand_in(identity, mask, original, info, &refresher->names) : -1;
    return join(refresher, sandbox_namespace(refresher)) ? fd_take(&tree) : -1;
}

int namespaces_make_filler(const struct refresher *refresher, unsigned count)
{
    auto_arena arena = {0};
    auto_fd tree = rootfs_create_tmpfs(&arena, NO_LIMIT);
    for (unsigned name = 0; tree >= 0 && name < count; name++)
        if (mknodat(tree, text_format(&arena, "%u", name), S_IFREG, 0) < 0)
            return -1;
    /* A command that comes across it cannot list it. */
    return tree >= 0 && identity_give(&refresher->job->jail->identity, tree, "") &&
                   fchmodat(tree, ".", S_IXUSR, 0) == 0 &&
                   tree_restrict(tree, MOUNT_READ_ONLY, false)
               ? fd_take(&tree)
               : -1;
}
