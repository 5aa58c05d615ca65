/* A minimal /dev and a private /proc. */
#include "backends/base/fd.h"
#include "backends/runtime/advice.h"
#include "backends/runtime/mount/calls.h"
#include "backends/runtime/mount/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int rootfs_create_devpts(struct error *error)
{
    /* The number of terminals is limited, since the whole host shares one supply of them. */
    static const char *const options[] = {"ptmxmode", "0666", "mode", "0600", "max", "256", NULL};
    int tree = tree_create("devpts", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
    if (tree < 0) {
        error_set_errno(error, "cannot mount in the sandbox's namespace");
        advice_kernel(error);
    }
    return tree;
}

bool mount_dev(int devpts, struct error *error)
{
    static const char *const devices[] = {"root/dev/null",   "root/dev/zero",    "root/dev/full",
                                          "root/dev/random", "root/dev/urandom", "root/dev/tty"};
    static const char *const links[][2] = {
        {"/proc/self/fd", "root/dev/fd"},       {"/proc/self/fd/0", "root/dev/stdin"},
        {"/proc/self/fd/1", "root/dev/stdout"}, {"/proc/self/fd/2", "root/dev/stderr"},
        {"pts/ptmx", "root/dev/ptmx"},
    };
    if (mkdir("root/dev", 0755) < 0 || mkdir("root/dev/pts", 0755) < 0)
        return fail_errno(error, "cannot create /dev");
    for_each_in (device, devices) {
        const char *host = *device + strlen("root");
        if (mknod(*device, S_IFREG, 0) < 0 || !mount_path(host, *device, NULL, MS_BIND, NULL))
            return fail_errno(error, "cannot bind %s", host);
    }
    for_each_in (link, links)
        if (symlink((*link)[0], (*link)[1]) < 0)
            return fail_errno(error, "cannot create the links in /dev");
    if (!tree_attach(devpts, AT_FDCWD, "root/dev/pts"))
        return fail_errno(error, "cannot mount /dev/pts");
    return true;
}

bool mount_proc(struct staging *staging, struct error *error)
{
    /* Any user may read these, and no namespace separates them: the caller's keys, the host's boot
     * arguments, and counters that time other people's keystrokes. */
    static const char *const private_files[] = {"root/proc/keys", "root/proc/cmdline",
                                                "root/proc/interrupts", "root/proc/sched_debug",
                                                "root/proc/latency_stats"};
    if (mkdir("root/proc", 0555) < 0 ||
        !mount_path("proc", "root/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL)) {
        error_set_errno(error, "cannot mount a private /proc");
        return advice_proc(error);
    }
    /* An engine can mount a /proc of its own only if none of this one is covered. */
    for_each_in (file, private_files)
        if (!staging->spec->whole_proc && !mount_path("/dev/null", *file, NULL, MS_BIND, NULL) &&
            errno != ENOENT)
            return fail_errno(error, "cannot cover %s", *file + strlen("root"));
    staging->rootfs->proc = open("root/proc", O_PATH | O_CLOEXEC);
    return staging->rootfs->proc >= 0 || fail_errno(error, "cannot open the private /proc");
}
