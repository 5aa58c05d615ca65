/* The lists of system calls, each a string of names with spaces between them. A name that this
 * architecture or libseccomp does not know is skipped, and so stays refused. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct syscall_lists {
    const char *const *lists;
    size_t count;
};

/* Allowed by every filter, whatever the arguments. */
extern const struct syscall_lists syscalls_basic;
/* Allowed unless the filter is `strict`. */
extern const struct syscall_lists syscalls_unless_strict;
/* Allowed only with some arguments; see filter.c. */
extern const struct syscall_lists syscalls_checked;
/* The further calls that an engine with a guest needs to build its own sandbox. */
extern const struct syscall_lists syscalls_engine;
/* Refused with EPERM and reported. A call that is on no list gets ENOSYS, and is not reported. */
extern const struct syscall_lists syscalls_dangerous;
/* With these a command could leave a privileged file in a writable host directory. */
extern const struct syscall_lists syscalls_unsafe_with_writes;

bool syscalls_include(const struct syscall_lists *lists, const char *name);
