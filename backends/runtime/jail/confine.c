/* The standby process: applies the five hardening measures and the limits, in the one order that
 * works, and execs. */
#include "backends/base/fd.h"
#include "backends/runtime/advice.h"
#include "backends/runtime/init/server.h"
#include "backends/runtime/jail/landlock.h"
#include "backends/runtime/jail/standby.h"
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
    /* No port needs to be privileged on a private network. If /proc/sys is read-only, they stay so.
     */
    file_write(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    return !egress || egress_set_up(egress, *namespace, error);
}

/* Whether the process gets a user namespace below init's. An engine that keeps capabilities must
 * not have them in the namespace that owns the mounts. And an init without capabilities can start
 * further commands only because they get a full set, to confine themselves with, by joining it. */
static bool has_own_user_namespace(const struct jail *jail)
{
    return identity_is_root(&jail->identity) || jail->engine.capabilities ||
           jail->engine.runs_as_root || !jail->options->only_command;
}

static bool create_namespaces(const struct jail *jail, struct error *error)
{
    struct identity identity = jail->identity;
    bool root = identity_is_root(&identity);
    bool new_user = has_own_user_namespace(jail);
    if (root && !identity_leave_root(&identity, error))
        return false;
    /* In init's user namespace, a user has the policy's ids already. */
    if (!root) {
        identity.host_uid = identity.uid;
        identity.host_gid = identity.gid;
    }
    if (jail->engine.runs_as_root)
        identity.uid = identity.gid = 0;
    /* This follows joining the cgroups, so that they are the top of what the command sees. */
    if (unshare(CLONE_NEWCGROUP | (new_user ? CLONE_NEWUSER : 0)) < 0) {
        error_set_errno(error, "cannot create the command's namespaces");
        return advice_namespaces(error);
    }
    /* A process that is not dumpable does not own its files in /proc. */
    if (root && prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
        return fail_errno(error, "cannot map the sandbox's user");
    return !new_user || identity_map_self(&identity, error);
}

/* For the first process. `handles` gets what init is to keep. */
static bool isolate(const struct jail *jail, int *handles, struct error *error)
{
    if ((jail->plan->policy->network != NETWORK_HOST &&
         !make_network(jail->egress, &handles[HANDLE_NETWORK], error)) ||
        !cgroup_join(&jail->limits.cgroup, true, error) || !create_namespaces(jail, error))
        return false;
    return jail->options->only_command ||
           ((handles[HANDLE_USER_NAMESPACE] = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC)) >=
                0 &&
            (handles[HANDLE_CGROUP_NAMESPACE] =
                 open("/proc/self/ns/cgroup", O_RDONLY | O_CLOEXEC)) >= 0) ||
           fail_errno(error, "cannot keep the command's namespaces");
}

/* For a later one, which has inherited the network namespace from init. */
static bool join(const struct standby *standby, struct error *error)
{
    return cgroup_join(&standby->jail->limits.cgroup, false, error) &&
           ((setns(standby->user_namespace, CLONE_NEWUSER) == 0 &&
             setns(standby->cgroup_namespace, CLONE_NEWCGROUP) == 0) ||
            fail_errno(error, "cannot enter the sandbox's namespaces"));
}

/* Moves the engine's descriptors to their numbers, and those still needed out of their way. */
static bool place_descriptors(struct standby *standby, int *handles, struct error *error)
{
    const struct engine *engine = &standby->jail->engine;
    int count = (int)engine->descriptor_count;
    int clear = ENGINE_FIRST_DESCRIPTOR + count;
    int copies[ENGINE_DESCRIPTORS];
    int *const own[] = {&standby->link, &handles[HANDLE_NETWORK], &handles[HANDLE_USER_NAMESPACE],
                        &handles[HANDLE_CGROUP_NAMESPACE]};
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

static bool apply_apparmor(const struct jail *jail, struct error *error)
{
    const char *profile = jail->plan->policy->apparmor;
    if (!profile || file_write(AT_FDCWD, "/proc/thread-self/attr/apparmor/exec",
                               text_format(jail->arena, "exec %s", profile)))
        return true;
    error_set_errno(error, "cannot apply the AppArmor profile %s", profile);
    return fail_advising(error,
                         "load it with apparmor_parser, or pass --set security.apparmor=none");
}

/* No namespace covers keyrings, so a policy that allows more calls starts with an empty one. */
static bool leave_keyring(const struct policy *policy, struct error *error)
{
    return policy->seccomp_allow.count == 0 ||
           syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) >= 0 || errno == ENOSYS ||
           fail_errno(error, "cannot leave the caller's keyring");
}

static bool give_up_privileges(const struct jail *jail, struct error *error)
{
    /* In the same user namespace, init counts towards the command's limit of processes. */
    unsigned others = has_own_user_namespace(jail) ? 0 : 1;
    return limits_apply(&jail->limits, others, error) && apply_apparmor(jail, error) &&
           leave_keyring(jail->plan->policy, error) &&
           identity_drop_for_exec(jail->engine.capabilities, jail->engine.runs_as_root, error);
}

static bool confine(struct standby *standby, int *handles, struct error *error)
{
    /* A process group whose parent is init is not orphaned, so the terminal can stop it. */
    if (setpgid(0, 0) < 0)
        return fail_errno(error, "cannot give the command a process group");
    return isolate(standby->jail, handles, error) && give_up_privileges(standby->jail, error) &&
           place_descriptors(standby, handles, error);
}

static bool load_filter(const struct jail *jail, int *handles, struct error *error)
{
    if ((handles[HANDLE_NOTIFIER] = notifier_install(&jail->filter)) >= 0)
        return true;
    error_set_errno(error, "cannot load the seccomp filter");
    if (error->number == EBUSY)
        error_advise(error,
                     "bx runs under another program that intercepts system calls; run it outside");
    return false;
}

/* It closes nothing, since the filter may deny that. They are all closed on exec. */
static bool report_ready(int link, int *handles, struct error *error)
{
    bool sent = channel_send_handles(link, &(struct message){.type = REPORT_READY}, handles);
    channel_no_handles(handles);
    return sent || fail_errno(error, "cannot report to init");
}

/* The filter is loaded while init builds the root, unless it may refuse a call that is still to be
 * made: one that the policy denies, or the openat2 with which Landlock looks into a guest's root.
 */
static bool can_filter_early(const struct jail *jail)
{
    return jail->engine.filter ? jail->landlock == 0 : jail->plan->policy->seccomp_deny.count == 0;
}

static bool prepare(struct standby *standby, struct process *process, struct error *error)
{
    const struct jail *jail = standby->jail;
    bool early = can_filter_early(jail);
    struct message order;
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    if (!confine(standby, handles, error) || (early && !load_filter(jail, handles, error)) ||
        !report_ready(standby->link, handles, error))
        return false;
    if (channel_receive(standby->link, &order, handles) <= 0)
        return fail(error, "init is gone");
    if (!process_read(process, &order, handles, jail->arena, error) ||
        !process_connect_streams(&order, handles, error) ||
        !landlock_restrict(&jail->root, jail->landlock, error) || !process_enter(process, error))
        return false;
    if (jail->engine.has_many_descriptors)
        widen_descriptor_table();
    channel_no_handles(handles);
    return process_restore_signals(process, error) &&
           (early ||
            (load_filter(jail, handles, error) && report_ready(standby->link, handles, error)));
}

_Noreturn void confine_and_exec(struct standby *standby)
{
    struct error error;
    struct process process;
    if (prepare(standby, &process, &error))
        channel_send(standby->link,
                     &(struct message){.type = REPORT_NO_EXEC,
                                       .number = process_exec(&process, standby->jail->arena)});
    else
        channel_send_failure(standby->link, STATUS_ERROR, &error);
    _exit(EXIT_BX_ERROR);
}

static bool load_and_report_filter(const void *jail, const struct process *process, int link,
                                   struct error *error)
{
    int handles[HANDLE_COUNT];
    (void)process;
    channel_no_handles(handles);
    return load_filter(jail, handles, error) && report_ready(link, handles, error);
}

/* It has the Landlock rules from init. */
_Noreturn void confine_later_and_exec(struct standby *standby)
{
    const struct jail *jail = standby->jail;
    bool early = can_filter_early(jail);
    struct error error;
    if (join(standby, &error) && give_up_privileges(jail, &error) &&
        (!early || load_and_report_filter(jail, NULL, standby->link, &error)))
        standby_serve(standby->link, early ? NULL : load_and_report_filter, jail);
    channel_send_failure(standby->link, STATUS_ERROR, &error);
    _exit(EXIT_BX_ERROR);
}
