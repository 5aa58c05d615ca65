/* A library for QEMU, not part of bx. It changes how QEMU opens files, and guards nothing:
 *
 * - Before 8.2 QEMU opens its memory for writing even to map it privately. The snapshot is shared
 *   with every later run, so the jail has it read-only.
 * - Before 9.0 it takes no descriptor for /dev/kvm, which the jail's user could not open.
 * - Its 9p server sets a file's size and times by name, which a temporary file no longer has.
 * - It refuses special files even where it only holds them by O_PATH to set their mode, so that no
 *   FIFO or socket can be made. It still opens none for reading or writing.
 *
 * It names its functions itself, since libc's headers would redirect them. */
#include "backends/microvm/descriptors.h"

#include <asm/stat.h>
#include <linux/fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

enum { LINK_SIZE = 32, PATH_SIZE = 4096, LONGEST_GAP = 256 };
enum { TYPE = 0170000, FIFO = 0010000, REGULAR = 0100000, SOCKET = 0140000 };

long syscall(long number, ...);
int strcmp(const char *a, const char *b);
int snprintf(char *into, size_t size, const char *format, ...);

int open(const char *path, int flags, ...);
int openat(int directory, const char *path, int flags, ...);
int utimensat(int directory, const char *path, const void *times, int flags);
int fstat(int fd, struct stat *info);
int fstat64(int fd, struct stat *info) __attribute__((alias("fstat")));
int open64(const char *path, int flags, ...) __attribute__((alias("open")));
int openat64(int directory, const char *path, int flags, ...) __attribute__((alias("openat")));
/* What _FORTIFY_SOURCE makes of a call without a mode. */
// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
int __open_2(const char *path, int flags, ...) __attribute__((alias("open")));
int __open64_2(const char *path, int flags, ...) __attribute__((alias("open")));
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

static long read_link_of(int fd, char *link, char *target)
{
    snprintf(link, LINK_SIZE, "/proc/self/fd/%d", fd);
    long length = syscall(SYS_readlinkat, AT_FDCWD, link, target, PATH_SIZE - 1);
    target[length < 0 ? 0 : length] = '\0';
    return length;
}

/* If there is no such file, and QEMU has just one open that was removed from there: a path to that.
 */
static bool find_removed(int directory, const char *name, char *link)
{
    char target[PATH_SIZE];
    char wanted[2 * PATH_SIZE];
    if (directory < 0 || syscall(SYS_faccessat, directory, name, 0) == 0)
        return false;
    read_link_of(directory, link, target);
    snprintf(wanted, sizeof wanted, "%s/%s (deleted)", target, name);
    int found = -1;
    unsigned long inode = 0;
    for (int fd = 0, gap = 0; gap < LONGEST_GAP; fd++) {
        struct stat info;
        gap = read_link_of(fd, link, target) < 0 ? gap + 1 : 0;
        if (strcmp(target, wanted) != 0 || syscall(SYS_fstat, fd, &info) < 0)
            continue;
        if (found >= 0 && info.st_ino != inode)
            return false;
        found = fd;
        inode = info.st_ino;
    }
    return found >= 0 && read_link_of(found, link, target) > 0;
}

static int open_with(int directory, const char *path, int flags, va_list rest)
{
    unsigned mode = flags & (O_CREAT | __O_TMPFILE) ? va_arg(rest, unsigned) : 0;
    if (strcmp(path, "/dev/kvm") == 0)
        return (int)syscall(SYS_fcntl, FD_KVM, F_DUPFD_CLOEXEC, 0);
    if (strcmp(path, VM_SNAPSHOT) == 0)
        flags &= ~O_ACCMODE;
    char link[LINK_SIZE];
    if ((flags & (O_ACCMODE | O_CREAT)) == O_WRONLY && find_removed(directory, path, link))
        return (int)syscall(SYS_openat, AT_FDCWD, link, flags & ~O_NOFOLLOW, 0);
    return (int)syscall(SYS_openat, directory, path, flags, mode);
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = open_with(AT_FDCWD, path, flags, rest);
    va_end(rest);
    return fd;
}

int openat(int directory, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = open_with(directory, path, flags, rest);
    va_end(rest);
    return fd;
}

int utimensat(int directory, const char *path, const void *times, int flags)
{
    char link[LINK_SIZE];
    if (find_removed(directory, path, link))
        return (int)syscall(SYS_utimensat, AT_FDCWD, link, times, 0);
    return (int)syscall(SYS_utimensat, directory, path, times, flags);
}

int fstat(int fd, struct stat *info)
{
    if (syscall(SYS_fstat, fd, info) < 0)
        return -1;
    unsigned type = info->st_mode & TYPE;
    if ((type == FIFO || type == SOCKET) && (syscall(SYS_fcntl, fd, F_GETFL) & O_PATH))
        info->st_mode ^= type ^ REGULAR;
    return 0;
}
