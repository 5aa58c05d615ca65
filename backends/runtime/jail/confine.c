/* Applies the five pieces and the walls, in the one order that works, and execs. */
#include "backends/base/fd.h"
#include "backends/runtime/advice.h"
#include "backends/runtime/jail/command.h"
#include "backends/runtime/jail/exec.h"
#include "backends/runtime/jail/landlock.h"
#include "backends/runtime/network/egress.h"
#include "backends/runtime/protocol.h"
#include "backends/runtime/seccomp/notifier.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/keyctl.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { HIGH_DESCRIPTOR = 500 };

static bool make_network(const struct egress *egress, int *namespace, struct error *error)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    auto_fd control =
        unshare(CLONE_NEWNET) < 0 ? -1 : socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (control < 0 || ioctl(control, SIOCSIFFLAGS, &loopback) < 0 ||
        (*namespace = ioctl(control, SIOCGSKNS)) < 0) {
        error_set_errno(error, "cannot create the sandbox's network");
        return advice_namespaces(error);
    }
    /* No port is privileged on a network of one's own. Where /proc/sys is read-only they stay so.
     */
    file_write(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    return !egress || egress_set_up(egress, *namespace, error);
}

static bool enter_namespaces(const struct jail *jail, struct error *error)
{
    struct identity identity = jail->identity;
    bool root = identity_is_root(&identity);
    if (root && !identity_leave_root(&identity, error))
        return false;
    /* An engine keeps capabilities, so it must not stay in the namespace that owns the mounts. */
    if (jail_has_guest(jail) && !root) {
        identity.host_uid = identity.uid;
        identity.host_gid = identity.gid;
    }
    if (jail_nests(jail))
        identity.uid = identity.gid = 0;
    bool new_user = root || jail_has_guest(jail);
    /* After joining the cgroups, so that they are the top of what the command sees. */
    if (unshare(CLONE_NEWCGROUP | (new_user ? CLONE_NEWUSER : 0)) < 0) {
        error_set_errno(error, "cannot create the command's namespaces");
        return advice_namespaces(error);
    }
    /* A process that is not dumpable does not own its files in /proc. */
    if (root && prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
        return fail_errno(error, "cannot map the sandbox's user");
    return !new_user || identity_map_self(&identity, error);
}

/* Moves the engine's descriptors to their numbers, and those still needed out of their way. */
static bool place_descriptors(struct command *command, int *network, struct error *error)
{
    const struct engine *engine = command->jail->engine;
    int count = engine ? (int)engine->descriptor_count : 0;
    int clear = ENGINE_FIRST_DESCRIPTOR + count;
    int copies[ENGINE_DESCRIPTORS];
    int *const own[] = {&command->link, network};
    bool placed = true;
    for_each_in (fd, own) {
        int moved = count > 0 && **fd >= 0 ? fcntl(**fd, F_DUPFD_CLOEXEC, clear) : **fd;
        placed &= moved >= 0 || **fd < 0;
        **fd = placed ? moved : **fd;
    }
    for (int i = 0; i < count; i++)
        placed &= (copies[i] = fcntl(engine->descriptors[i], F_DUPFD_CLOEXEC, clear)) >= 0;
    for (int i = 0; placed && i < count; i++)
        placed = dup2(copies[i], ENGINE_FIRST_DESCRIPTOR + i) >= 0;
    return placed || fail_errno(error, "cannot pass descriptors to the engine");
}

/* A process with threads waits some 10 ms for the kernel each time that its table of descriptors
 * doubles. One that inherits a high descriptor starts with a large table, as do its children. */
static void widen_descriptor_table(void)
{
    auto_fd null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    fcntl(null, F_DUPFD, HIGH_DESCRIPTOR);
}

static bool take_foreground(const struct command *command, struct error *error)
{
    /* A group of its own under init is not orphaned, so the terminal can stop it. */
    /* With a guest, init stays in the foreground, and passes the terminal's signals on. */
    if (setpgid(0, 0) < 0 || (command->terminal >= 0 && !jail_has_guest(command->jail) &&
                              tcsetpgrp(command->terminal, getpid()) < 0))
        return fail_errno(error, "cannot give the command a process group");
    return true;
}

static bool apply_apparmor(const struct jail *jail, struct error *error)
{
    const char *profile = jail->job->policy->apparmor;
    if (!profile || file_write(AT_FDCWD, "/proc/thread-self/attr/apparmor/exec",
                               text_format(jail->job->arena, "exec %s", profile)))
        return true;
    error_set_errno(error, "cannot apply the AppArmor profile %s", profile);
    return fail_advising(error,
                         "load it with apparmor_parser, or pass --set security.apparmor=none");
}

/* No namespace covers keyrings, so a policy that opens more calls starts with an empty one. */
static bool leave_keyring(const struct policy *policy, struct error *error)
{
    return policy->seccomp_allow.count == 0 ||
           syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) >= 0 || errno == ENOSYS ||
           fail_errno(error, "cannot leave the caller's keyring");
}

static bool confine(struct command *command, int *network, struct error *error)
{
    const struct jail *jail = command->jail;
    /* Unless root started bx, init is in the command's user namespace and counts with it. */
    unsigned others = identity_is_root(&jail->identity) || jail_has_guest(jail) ? 0 : 1;
    return (jail->job->policy->network == NETWORK_HOST ||
            make_network(jail->job->egress, network, error)) &&
           cgroup_join(&jail->limits.cgroup, error) && take_foreground(command, error) &&
           enter_namespaces(jail, error) && limits_apply(&jail->limits, others, error) &&
           apply_apparmor(jail, error) && leave_keyring(jail->job->policy, error) &&
           identity_drop_privileges(jail_nests(jail)       ? KEEP_FOR_ENGINE
                                    : jail_has_guest(jail) ? KEEP_FOR_EMULATOR
                                                           : KEEP_NOTHING,
                                    error) &&
           place_descriptors(command, network, error);
}

static bool load_filter(const struct jail *jail, int *notifier, struct error *error)
{
    if ((*notifier = notifier_install(&jail->filter)) >= 0)
        return true;
    error_set_errno(error, "cannot load the seccomp filter");
    if (error->number == EBUSY)
        error_advise(error,
                     "bx runs under another program that intercepts system calls; run it outside");
    return false;
}

static bool report_ready(const struct command *command, int network, int notifier,
                         struct error *error)
{
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    handles[HANDLE_NETWORK] = network;
    handles[HANDLE_NOTIFIER] = notifier;
    return channel_send_handles(command->link, &(struct message){.type = REPORT_READY}, handles) ||
           fail_errno(error, "cannot report to init");
}

static bool prepare(struct command *command, struct error *error)
{
    const struct jail *jail = command->jail;
    /* A policy may deny the very calls that are still to be made, and then its filter comes last.
     * So does that of QEMU, whose fence needs openat2.
     */
    bool early =
        jail_has_guest(jail) ? jail_nests(jail) : jail->job->policy->seccomp_deny.count == 0;
    int network = -1;
    int notifier = -1;
    struct message order;
    if (!confine(command, &network, error) || (early && !load_filter(jail, &notifier, error)) ||
        !report_ready(command, network, notifier, error))
        return false;
    if (channel_receive(command->link, &order, NULL) <= 0)
        return fail(error, "init is gone");
    if (!landlock_restrict(&jail->plan, jail->ruleset, error) ||
        !exec_enter_directory(jail_has_guest(jail) ? "/" : jail->plan.cwd, error))
        return false;
    if (jail_nests(jail))
        widen_descriptor_table();
    if (sigprocmask(SIG_SETMASK, &jail->caller_mask, NULL) < 0)
        return fail_errno(error, "cannot unblock signals");
    return early ||
           (load_filter(jail, &notifier, error) && report_ready(command, -1, notifier, error));
}

_Noreturn void confine_and_exec(struct command *command)
{
    const struct jail *jail = command->jail;
    struct error error;
    if (prepare(command, &error)) {
        environ = (char **)jail->environment;
        execvp(jail->argv[0], (char *const *)jail->argv);
        channel_send_handles(command->link,
                             &(struct message){.type = REPORT_NO_EXEC, .number = errno}, NULL);
    } else {
        channel_send_failure(command->link, STATUS_ERROR, &error);
    }
    _exit(EXIT_BX_ERROR);
}
