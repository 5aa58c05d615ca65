/* Seccomp user notification; see seccomp_unotify(2). */
#include "backends/runtime/seccomp/notifier.h"

#include "backends/base/fd.h"
#include "backends/runtime/seccomp/openat2.h"
#include "backends/runtime/seccomp/verdict.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

int notifier_install(const struct filter *filter)
{
    struct sock_fprog program = {(unsigned short)filter->length,
                                 (struct sock_filter *)filter->code};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                        &program);
}

/* Emulates a cpuset: narrows the requested mask to the command's cores. The mask is copied before
 * it is checked, so the command gains nothing by changing it meanwhile. Returns an errno. */
static int set_affinity(const struct notifier *notifier, const struct seccomp_notif *request)
{
    cpu_set_t wanted;
    CPU_ZERO(&wanted);
    size_t size = MIN((uint32_t)request->data.args[1], sizeof wanted);
    struct iovec local = {&wanted, size};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process
    struct iovec remote = {(void *)(uintptr_t)request->data.args[2], size};
    if (process_vm_readv((pid_t)request->pid, &local, 1, &remote, 1, 0) != (ssize_t)size)
        return errno == EPERM ? EPERM : EFAULT;
    CPU_AND(&wanted, &wanted, notifier->cores);
    pid_t target =
        (pid_t)request->data.args[0] ? (pid_t)request->data.args[0] : (pid_t)request->pid;
    if (target == getpid())
        return EPERM;
    return sched_setaffinity(target, sizeof wanted, &wanted) < 0 ? errno : 0;
}

/* A setgid directory grants no privilege, and shared git repositories need them. Init has the same
 * user and root directory as the command, so it opens the file that the call names, and changes the
 * mode itself if that is a directory. */
static bool chmod_directory(const struct seccomp_notif *request)
{
    const __u64 *arguments = request->data.args;
    bool by_descriptor = request->data.nr == SYS_fchmod;
    bool at = !by_descriptor && request->data.nr != SCMP_SYS(chmod);
    int start = by_descriptor || at ? (int)arguments[0] : AT_FDCWD;
    char base[64];
    char path[PATH_MAX] = ".";
    snprintf(base, sizeof base, "/proc/%u/mem", request->pid);
    auto_fd memory = by_descriptor ? -1 : open(base, O_RDONLY | O_CLOEXEC);
    if (!by_descriptor &&
        (memory < 0 || pread(memory, path, sizeof path - 1, (off_t)arguments[at]) <= 0))
        return false;
    if (start == AT_FDCWD)
        snprintf(base, sizeof base, "/proc/%u/cwd", request->pid);
    else
        snprintf(base, sizeof base, "/proc/%u/fd/%d", request->pid, start);
    auto_fd parent = open(base, O_PATH | O_CLOEXEC);
    /* Magic links would be followed with init's rights, which are not the command's. */
    auto_fd directory =
        parent < 0 ? -1 : fd_open(parent, path, O_PATH | O_DIRECTORY, RESOLVE_NO_MAGICLINKS);
    return directory >= 0 &&
           fchmodat(directory, ".", (mode_t)arguments[at ? 2 : 1] & 03777, 0) == 0;
}

void notifier_answer(const struct notifier *notifier, struct result *result, struct arena *arena)
{
    /* Either ioctl fails only if the caller was interrupted or has died, and needs no answer. */
    struct seccomp_notif request = {0};
    if (ioctl(notifier->fd, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
        return;
    struct verdict verdict =
        notifier->for_engine ? verdict_for_engine(&request.data, notifier->writes_host)
                             : verdict_for(&request.data, notifier->policy, notifier->writes_host);
    if (notifier->serves_openat2 && request.data.arch == seccomp_arch_native() &&
        request.data.nr == SYS_openat2 &&
        (verdict.error = openat2_serve(notifier->fd, &request)) == 0)
        return;
    if (verdict.setgid_only && chmod_directory(&request))
        verdict = (struct verdict){.error = 0};
    struct seccomp_notif_resp response = {.id = request.id, .error = -verdict.error};
    if (verdict.action == VERDICT_SET_AFFINITY && notifier->cores)
        response.error = -set_affinity(notifier, &request);
    else if (verdict.action != VERDICT_REFUSE)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    ioctl(notifier->fd, SECCOMP_IOCTL_NOTIF_SEND, &response);
    if (*verdict.what)
        result_deny(result, arena,
                    (struct denial){.kind = "syscall",
                                    .what = verdict.what,
                                    .hint = *verdict.hint ? verdict.hint : NULL,
                                    .count = 1,
                                    .routine = verdict.routine});
}
