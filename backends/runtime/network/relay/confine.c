/* Confines the relay, which parses hostile input. It joins the sandbox's empty network, is not
 * root, has no capabilities and can open no file, so an attacker who takes it over gains only the
 * run's secrets. */
#include "backends/base/fd.h"
#include "backends/runtime/identity.h"
#include "backends/runtime/network/relay/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#define CALLS                                                                                      \
    "read write recvfrom recvmsg splice pipe2 poll ppoll accept4 connect shutdown "                \
    "getsockname getsockopt setsockopt close brk mmap munmap mremap mprotect madvise futex "       \
    "set_robust_list rseq sigaltstack rt_sigaction rt_sigprocmask rt_sigreturn sched_yield "       \
    "sched_getaffinity getpid gettid getrandom clock_gettime gettimeofday time clock_nanosleep "   \
    "restart_syscall exit exit_group"

/* An unprivileged process may not enter the network namespace directly. It first joins the user
 * namespace that owns it, where it has every capability. */
static bool enter_network(int network)
{
    if (setns(network, CLONE_NEWNET) == 0)
        return true;
    auto_fd owner = ioctl(network, NS_GET_USERNS);
    return owner >= 0 && setns(owner, CLONE_NEWUSER) == 0 && setns(network, CLONE_NEWNET) == 0;
}

/* A socket from the broker belongs to the host's network, and could be connected again to any
 * address there. So connect(2) is allowed only if published ports need it, and MSG_FASTOPEN, which
 * also connects, never. */
static bool load_filter(struct arena *arena, bool publishes)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    struct strings calls = text_split(arena, CALLS, " ");
    int status = filter ? 0 : -ENOMEM;
    for_each (call, &calls) {
        int number = seccomp_syscall_resolve_name(*call);
        if (number >= 0 && (publishes || !text_equal(*call, "connect")))
            status |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);
    }
    status |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(sendto), 1,
                               SCMP_A3(SCMP_CMP_MASKED_EQ, MSG_FASTOPEN, 0));
    status |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(sendmsg), 1,
                               SCMP_A2(SCMP_CMP_MASKED_EQ, MSG_FASTOPEN, 0));
    status |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1,
                               SCMP_A0(SCMP_CMP_EQ, AF_INET));
    status |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1,
                               SCMP_A0(SCMP_CMP_EQ, AF_INET6));
    status |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), 1,
                               SCMP_A1(SCMP_CMP_EQ, SOCK_SEQPACKET | SOCK_CLOEXEC));
    status |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1,
                               SCMP_A1(SCMP_CMP_EQ, F_SETPIPE_SZ));
    status |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
                               SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
    status |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
    status = status ? status : seccomp_load(filter);
    seccomp_release(filter);
    return status == 0;
}

bool relay_confine(const struct relay_config *config, int dial_channel)
{
    struct identity identity;
    struct error unused;
    for (char **variable = environ; *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    if (!identity_choose(&identity, config->policy, &unused) || !enter_network(config->namespace) ||
        (identity_is_root(&identity) && !identity_leave_root(&identity, &unused)) ||
        !identity_drop_privileges(0, &unused))
        return false;
    /* Changing the user resets the dumpable flag and the parent-death signal. If the broker died
     * before the signal was set again, the channel to it has hung up and is readable. */
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 &&
           prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 && !fd_is_readable(dial_channel) &&
           load_filter(config->arena, config->policy->published.count > 0);
}
