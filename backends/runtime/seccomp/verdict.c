/* Decides the answers to system calls. Nothing here does I/O. */
#include "backends/runtime/seccomp/verdict.h"

#include "backends/runtime/seccomp/filter.h"
#include "backends/runtime/seccomp/syscalls.h"

#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#define SETID_MODE "setuid or setgid mode"

/* On x86-64, calls of the x32 ABI carry the native architecture and this bit. */
enum { X32_BIT = 0x40000000 };

static struct verdict reported(int error, const char *name, const char *detail)
{
    struct verdict verdict = {.error = error};
    snprintf(verdict.what, sizeof verdict.what, *detail ? "%s(%s)" : "%s%s", name, detail);
    return verdict;
}

static const char *request_name(uint32_t request)
{
#define AS_CASE(name)                                                                              \
    case name:                                                                                     \
        return #name;
    switch (request) {
        REFUSED_IOCTLS(AS_CASE)
    default:
        return "";
    }
}

static struct verdict on_socket(const char *name, uint32_t family)
{
    /* libc and login programs try the netlink families for audit and device events, and carry on if
     * those are absent. */
    if (family == AF_NETLINK)
        return (struct verdict){.error = EPROTONOSUPPORT};
    if (family == AF_UNSPEC || family == AF_INET || family == AF_INET6)
        return (struct verdict){.error = family == AF_UNSPEC ? EAFNOSUPPORT : EOPNOTSUPP};
    char number[24];
    snprintf(number, sizeof number, "family %u", family);
    return reported(EAFNOSUPPORT, name,
                    family == AF_VSOCK    ? "AF_VSOCK"
                    : family == AF_PACKET ? "AF_PACKET"
                    : family == AF_ALG    ? "AF_ALG"
                                          : number);
}

static struct verdict on_checked(const char *name, const struct seccomp_data *call,
                                 bool writes_host)
{
    if (text_equal(name, "sched_setaffinity"))
        return (struct verdict){.action = VERDICT_SET_AFFINITY};
    if (text_equal(name, "ioctl"))
        return reported(EPERM, name, request_name((uint32_t)call->args[1]));
    if (text_equal(name, "clone"))
        return reported(EPERM, name, "new namespace");
    if (text_after(name, "socket"))
        return on_socket(name, (uint32_t)call->args[0]);
    if (text_equal(name, "personality"))
        return reported(EPERM, name, "");
    /* The remaining calls set a setuid or setgid mode. That is harmless on the run's own disk,
     * which is nosuid and is discarded. */
    if (!writes_host)
        return (struct verdict){.action = VERDICT_PERMIT};
    struct verdict verdict = reported(EPERM, name, SETID_MODE);
    verdict.setgid_only =
        strstr(name, "chmod") && !(call->args[text_after(name, "fchmodat") ? 2 : 1] & S_ISUID);
    return verdict;
}

static struct verdict on_named(const char *name, const struct seccomp_data *call,
                               const struct policy *policy, bool writes_host)
{
    if (strings_contain(&policy->seccomp_deny, name))
        return reported(EPERM, name, "");
    if (syscalls_include(&syscalls_checked, name))
        return on_checked(name, call, writes_host);
    if (!syscalls_include(&syscalls_dangerous, name) &&
        !syscalls_include(&syscalls_unless_strict, name))
        return (struct verdict){.error = ENOSYS};
    /* Event loops try io_uring when they start, and fall back to other calls on ENOSYS. */
    bool io_uring = text_after(name, "io_uring_");
    struct verdict verdict = reported(io_uring ? ENOSYS : EPERM, name, "");
    verdict.routine = io_uring;
    if (!writes_host || !syscalls_include(&syscalls_unsafe_with_writes, name))
        snprintf(verdict.hint, sizeof verdict.hint, "--set security.seccomp_allow=%s",
                 io_uring ? "io_uring_setup,io_uring_enter,io_uring_register" : name);
    return verdict;
}

struct verdict verdict_for(const struct seccomp_data *call, const struct policy *policy,
                           bool writes_host)
{
    if (call->arch != seccomp_arch_native() || (call->nr > 0 && (call->nr & X32_BIT)))
        return reported(ENOSYS, "foreign ABI", "");
    char *name = call->nr < 0 ? NULL : seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, call->nr);
    struct verdict verdict =
        name ? on_named(name, call, policy, writes_host) : (struct verdict){.error = ENOSYS};
    free(name);
    return verdict;
}

struct verdict verdict_for_engine(const struct seccomp_data *call, bool writes_host)
{
    bool xattr = call->nr == SCMP_SYS(setxattr) || call->nr == SCMP_SYS(lsetxattr) ||
                 call->nr == SCMP_SYS(fsetxattr);
    if (xattr && call->arch == seccomp_arch_native())
        return (struct verdict){.error = EOPNOTSUPP};
    struct verdict verdict = verdict_for(call, &(struct policy){0}, writes_host);
    if (!strstr(verdict.what, SETID_MODE))
        *verdict.what = '\0';
    return verdict;
}

bool verdict_check_policy(const struct policy *policy, bool writes_host, struct error *error)
{
    for_each (name, &policy->seccomp_allow) {
        if (writes_host && syscalls_include(&syscalls_unsafe_with_writes, *name)) {
            error_set(error,
                      "cannot allow %s in a run that writes to the host: with it the command "
                      "could leave a privileged file there",
                      *name);
            return fail_advising(error,
                                 "take it out of seccomp_allow, or drop --write, --rw and --cache");
        }
    }
    return true;
}
