/* Works out why the host has refused to build a jail. This runs only after something has failed. */
#include "backends/runtime/advice.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/host_mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#define OLDEST_KERNEL "5.14"
#define IN_DOCKER                                                                                  \
    "inside Docker, start the container with --security-opt seccomp=unconfined --security-opt "    \
    "apparmor=unconfined --security-opt systempaths=unconfined (Podman: --security-opt "           \
    "unmask=ALL); --privileged is not needed"

static bool setting_is(const char *path, const char *value)
{
    char text[32];
    return file_read_start(AT_FDCWD, path, text, sizeof text) && text_equal(text, value);
}

/* In a container on such a host, both the container's profile and the host's restriction are in the
 * way. */
static void advise_apparmor(const struct host_traits *traits, struct error *error)
{
    auto_arena arena = {0};
    const char *profile =
        text_format(&arena, "abi <abi/4.0>, profile bx \"%s\" flags=(unconfined) { userns, }",
                    traits->executable);
    error_advise(
        error,
        "%sAppArmor restricts user namespaces here; allow them for bx alone with: echo %s | "
        "sudo tee /etc/apparmor.d/bx && sudo apparmor_parser -r /etc/apparmor.d/bx",
        traits->in_container ? IN_DOCKER ". And on the host, " : "",
        text_shell_word(&arena, profile));
}

void advice_for_traits(const struct host_traits *traits, struct error *error)
{
    if (traits->none_allowed)
        error_advise(error, "user namespaces are switched off; switch them on with: sudo sysctl "
                            "user.max_user_namespaces=15000");
    else if (error->number == ENOSPC)
        error_advise(error, "a limit on namespaces is used up; see: sysctl -a -r '^user.max_'");
    else if (error->number == EAGAIN || error->number == ENOMEM || error->number == EMFILE)
        error_advise(error,
                     "the host is short of processes, memory or descriptors; see: ulimit -a");
    else if (traits->apparmor_restricts)
        advise_apparmor(traits, error);
    else if (traits->in_container)
        error_advise(error, IN_DOCKER);
    else if (traits->clone_disabled)
        error_advise(error, "user namespaces are for root only; allow them with: sudo sysctl "
                            "kernel.unprivileged_userns_clone=1");
    else
        error_advise(error, "a chroot, a seccomp filter or a security module forbids namespaces to "
                            "this process; `bx doctor` shows what works");
}

bool advice_namespaces(struct error *error)
{
    auto_arena arena = {0};
    const char *executable = path_link_target(&arena, AT_FDCWD, "/proc/self/exe");
    struct host_traits traits = {
        .in_container = path_exists("/.dockerenv") || path_exists("/run/.containerenv") ||
                        getenv("KUBERNETES_SERVICE_HOST"),
        .apparmor_restricts =
            setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n"),
        .clone_disabled = setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n"),
        .none_allowed = setting_is("/proc/sys/user/max_user_namespaces", "0\n"),
        .executable = executable ? executable : "/usr/local/bin/bx",
    };
    advice_for_traits(&traits, error);
    return false;
}

bool advice_proc(struct error *error)
{
    if (error->number != EPERM)
        return advice_namespaces(error);
    /* The kernel gives no new /proc to a namespace in which parts of the old one are covered. */
    return fail_advising(error,
                         "parts of /proc are masked, as Docker does it; start the container "
                         "with --security-opt systempaths=unconfined (Podman: --security-opt "
                         "unmask=ALL)");
}

bool advice_kernel(struct error *error)
{
    if (error->number != ENOSYS)
        return advice_namespaces(error);
    return fail_advising(error, "bx needs the mount calls of Linux " OLDEST_KERNEL " or later");
}

bool advice_nested(struct error *error)
{
    error_set(error, "cannot start a sandbox inside a bx sandbox: its seccomp filter allows no new "
                     "namespaces");
    return fail_advising(error, "run the command without `bx run`; it is confined already");
}

const char *host_cgroup_advice(struct arena *arena)
{
    struct host_mounts mounts = {0};
    host_mounts_read(&mounts, arena, &(struct error){0});
    for_each (mount, &mounts)
        if (text_equal(mount->type, "cgroup") && text_in_list("memory", mount->options, ','))
            return "this host has cgroup v1, which only root may write; run bx as root, or boot "
                   "with systemd.unified_cgroup_hierarchy=1";
    return geteuid() == 0
               ? "give bx a cgroup of its own: systemd-run --scope -q -p Delegate=yes bx run ..."
               : "give bx a cgroup of its own: systemd-run --user --scope -q -p Delegate=yes bx "
                 "run ...";
}

bool host_check_kernel(struct error *error)
{
    struct utsname host;
    if (uname(&host) < 0)
        return fail_errno(error, "cannot read the kernel's version");
    if (strverscmp(host.release, OLDEST_KERNEL) >= 0)
        return true;
    error_set(error, "Linux %s is too old to confine a command as promised", host.release);
    return fail_advising(error, "bx needs Linux " OLDEST_KERNEL " or later");
}
