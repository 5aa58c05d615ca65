/* A library for the guest's programs, not part of bx: clears AT_NO_AUTOMOUNT, which means nothing
 * there. See workarounds.c. It names its types itself, since libc's differ between versions. */
#include <linux/fcntl.h>
#include <sys/syscall.h>

long syscall(long number, ...);
int statx(int directory, const char *path, int flags, unsigned mask, void *info);
int fstatat(int directory, const char *path, void *info, int flags);
int fstatat64(int directory, const char *path, void *info, int flags)
    __attribute__((alias("fstatat")));

int statx(int directory, const char *path, int flags, unsigned mask, void *info)
{
    return (int)syscall(SYS_statx, directory, path, flags & ~AT_NO_AUTOMOUNT, mask, info);
}

int fstatat(int directory, const char *path, void *info, int flags)
{
    return (int)syscall(SYS_newfstatat, directory, path, info, flags & ~AT_NO_AUTOMOUNT);
}
