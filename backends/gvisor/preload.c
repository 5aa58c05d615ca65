/* A library for the guest's programs, not part of bx: clears AT_NO_AUTOMOUNT, which means nothing
 * there, and waits on a socket that should block. See workarounds.c. It names its types itself,
 * since libc's differ between versions. */
#include <asm/socket.h>
#include <linux/errno.h>
#include <linux/fcntl.h>
#include <linux/poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

long syscall(long number, ...);
int statx(int directory, const char *path, int flags, unsigned mask, void *info);
int fstatat(int directory, const char *path, void *info, int flags);
int fstatat64(int directory, const char *path, void *info, int flags)
    __attribute__((alias("fstatat")));
long read(int fd, void *into, size_t size);
long write(int fd, const void *bytes, size_t length);
/* glibc's own, which a thread can be cancelled in. Another C library may lack them. */
// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
long __read(int fd, void *into, size_t size) __attribute__((weak));
long __write(int fd, const void *bytes, size_t length) __attribute__((weak));
int *__errno_location(void);
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

/* Whether the call that has failed should have blocked, and can now be made again. */
static bool has_waited(int fd, short event, int limit_option)
{
    long limit[2] = {0};
    if (*__errno_location() != EAGAIN || (syscall(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK))
        return false;
    syscall(SYS_getsockopt, fd, SOL_SOCKET, limit_option, limit, &(int){sizeof limit});
    limit[1] *= 1000;
    *__errno_location() = EAGAIN;
    return syscall(SYS_ppoll, &(struct pollfd){fd, event, 0}, 1,
                   limit[0] || limit[1] ? limit : NULL, NULL, 0) > 0;
}

long read(int fd, void *into, size_t size)
{
    long got;
    do
        got = __read ? __read(fd, into, size) : syscall(SYS_read, fd, into, size);
    while (got < 0 && has_waited(fd, POLLIN, SO_RCVTIMEO_OLD));
    return got;
}

long write(int fd, const void *bytes, size_t length)
{
    long put;
    do
        put = __write ? __write(fd, bytes, length) : syscall(SYS_write, fd, bytes, length);
    while (put < 0 && has_waited(fd, POLLOUT, SO_SNDTIMEO_OLD));
    return put;
}

int statx(int directory, const char *path, int flags, unsigned mask, void *info)
{
    return (int)syscall(SYS_statx, directory, path, flags & ~AT_NO_AUTOMOUNT, mask, info);
}

int fstatat(int directory, const char *path, void *info, int flags)
{
    return (int)syscall(SYS_newfstatat, directory, path, info, flags & ~AT_NO_AUTOMOUNT);
}
