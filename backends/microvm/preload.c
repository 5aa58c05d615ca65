/* A library for QEMU, not part of bx. It changes how QEMU opens two files, and guards nothing:
 *
 * - Before 8.2 QEMU opens its memory for writing even to map it privately. The snapshot is shared
 *   with every later run, so the jail has it read-only.
 * - Before 9.0 it takes no descriptor for /dev/kvm, which the jail's user could not open. */
#include "backends/microvm/descriptors.h"

#include <linux/fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>

long syscall(long number, ...);
int strcmp(const char *a, const char *b);
int open(const char *path, int flags, ...);
int open64(const char *path, int flags, ...) __attribute__((alias("open")));
/* What _FORTIFY_SOURCE makes of a call without a mode. */
// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
int __open_2(const char *path, int flags, ...) __attribute__((alias("open")));
int __open64_2(const char *path, int flags, ...) __attribute__((alias("open")));
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    unsigned mode = flags & (O_CREAT | __O_TMPFILE) ? va_arg(rest, unsigned) : 0;
    va_end(rest);
    if (strcmp(path, "/dev/kvm") == 0)
        return (int)syscall(SYS_fcntl, FD_KVM, F_DUPFD_CLOEXEC, 0);
    if (strcmp(path, VM_SNAPSHOT) == 0)
        flags &= ~O_ACCMODE;
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}
