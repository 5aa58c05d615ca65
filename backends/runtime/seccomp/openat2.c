/* openat2 takes its mode from memory, where the filter cannot see a setuid bit, so it is never
 * allowed. But current runsc uses it to find a file's directory, to make a hard link or to set a
 * symbolic link's times, and has no fallback. So init opens that directory itself, under the
 * caller's root and with fewer rights than the caller, and installs the descriptor in the caller.
 * Init acts on its own copy of the arguments, so the caller gains nothing by changing them
 * meanwhile. */
#include "backends/runtime/seccomp/openat2.h"

#include "backends/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The kernel's O_LARGEFILE on x86-64, which Go may add and libc defines as 0. */
enum { LARGE_FILE = 0100000, HARMLESS_FLAGS = O_CLOEXEC | O_NOFOLLOW | O_DIRECTORY | LARGE_FILE };

static bool read_lookup(int process, const struct seccomp_data *call, struct open_how *how,
                        char path[PATH_MAX])
{
    auto_fd memory = openat(process, "mem", O_RDONLY | O_CLOEXEC);
    ssize_t length = memory < 0 ? -1 : pread(memory, path, PATH_MAX, (off_t)call->args[1]);
    return length > 0 && memchr(path, '\0', (size_t)length) && *path == '/' &&
           call->args[3] == sizeof *how &&
           pread(memory, how, sizeof *how, (off_t)call->args[2]) == sizeof *how &&
           (how->flags & ~(uint64_t)HARMLESS_FLAGS) == O_PATH && how->mode == 0 &&
           how->resolve == RESOLVE_NO_SYMLINKS;
}

static int answer_with_fd(int notifier, uint64_t id, int directory, uint32_t flags)
{
    struct seccomp_notif_addfd addition = {.id = id,
                                           .flags = SECCOMP_ADDFD_FLAG_SEND,
                                           .srcfd = (uint32_t)directory,
                                           .newfd_flags = flags};
    return ioctl(notifier, SECCOMP_IOCTL_NOTIF_ADDFD, &addition) < 0 ? errno : 0;
}

int openat2_serve(int notifier, const struct seccomp_notif *request)
{
    char path[PATH_MAX];
    struct open_how how;
    struct statfs system;
    snprintf(path, sizeof path, "/proc/%u", request->pid);
    auto_fd process = open(path, O_PATH | O_CLOEXEC);
    if (process < 0 || !read_lookup(process, &request->data, &how, path))
        return ENOSYS;
    /* The directory is opened for reading, since SECCOMP_IOCTL_NOTIF_ADDFD does not accept an
     * O_PATH descriptor. */
    auto_fd root = openat(process, "root", O_PATH | O_CLOEXEC);
    auto_fd directory = root < 0 ? -1
                                 : fd_open(root, path, O_RDONLY | O_DIRECTORY,
                                           RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    if (directory < 0 || fstatfs(directory, &system) < 0)
        return errno;
    /* /proc is refused, since it is the one place where init can open more than the caller: its own
     * entries. */
    if (system.f_type == PROC_SUPER_MAGIC)
        return EACCES;
    return answer_with_fd(notifier, request->id, directory, how.flags & O_CLOEXEC);
}
