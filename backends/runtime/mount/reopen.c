/* Opens a file that is the caller's standard input again, for the command. */
#include "backends/base/fd.h"
#include "backends/runtime/mount/calls.h"
#include "backends/runtime/mount/staging.h"
#include "backends/runtime/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

static int open_through_mount(const struct identity *identity, const char *path,
                              const struct stat *expected)
{
    struct stat info;
    auto_fd source = fd_open(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
    if (source < 0 || fstat(source, &info) < 0 || !same_file(&info, expected))
        return -1;
    struct staging staging = {.identity = identity, .idmap.fd = -1};
    auto_fd tree = identity->role == BUILD_AS_ROOT ? staging_clone_as_owner(&staging, source, &info)
                                                   : tree_clone(source, "");
    fd_close(&staging.idmap.fd);
    if (tree < 0 || !tree_restrict(tree, MOUNT_READ_ONLY, false))
        return -1;
    return open(fd_name(tree).path, O_RDONLY | O_CLOEXEC);
}

int rootfs_reopen(const struct identity *identity, const char *path, const struct stat *expected)
{
    if (identity->role == BUILD_AS_ROOT)
        return open_through_mount(identity, path, expected);
    /* Without CAP_SYS_ADMIN, a mount can be copied only in new namespaces, and bx must stay outside
     * those. */
    auto_fd ours = -1;
    auto_fd theirs = -1;
    int file = -1;
    pid_t helper = channel_open(&ours, &theirs, &(struct error){0}) ? fork() : -1;
    if (helper == 0) {
        if (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
            (file = open_through_mount(identity, path, expected)) >= 0)
            fd_send(theirs, "", 1, &file, 1);
        _exit(0);
    }
    fd_close(&theirs);
    if (helper > 0) {
        fd_receive(ours, &(char){0}, 1, &file);
        TEMP_FAILURE_RETRY(waitpid(helper, NULL, 0));
    }
    return file;
}
