/* Seccomp user notification; see seccomp_unotify(2). */
#include "backends/jail/seccomp/listener.h"

#include "backends/jail/seccomp/verdict.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

int listener_install(const struct filter *filter)
{
    struct sock_fprog program = {(unsigned short)filter->length,
                                 (struct sock_filter *)filter->code};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                        &program);
}

/* Does for the command what a cpuset would: narrows the request to its own cores. The mask is
 * copied before it is checked, so changing it meanwhile gains nothing. Returns an errno. */
static int set_affinity(const struct listener *listener, const struct seccomp_notif *request)
{
    cpu_set_t wanted;
    CPU_ZERO(&wanted);
    size_t size = MIN((uint32_t)request->data.args[1], sizeof wanted);
    struct iovec here = {&wanted, size};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process
    struct iovec there = {(void *)(uintptr_t)request->data.args[2], size};
    if (process_vm_readv((pid_t)request->pid, &here, 1, &there, 1, 0) != (ssize_t)size)
        return errno == EPERM ? EPERM : EFAULT;
    CPU_AND(&wanted, &wanted, listener->cores);
    pid_t target =
        (pid_t)request->data.args[0] ? (pid_t)request->data.args[0] : (pid_t)request->pid;
    if (target == getpid())
        return EPERM;
    return sched_setaffinity(target, sizeof wanted, &wanted) < 0 ? errno : 0;
}

void listener_answer(const struct listener *listener, struct result *result, struct arena *arena)
{
    /* Either ioctl fails only if the caller was interrupted or has died, and needs no answer. */
    struct seccomp_notif request = {0};
    if (ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
        return;
    struct verdict verdict = verdict_for(&request.data, listener->policy, listener->writes_host);
    struct seccomp_notif_resp response = {.id = request.id, .error = -verdict.error};
    if (verdict.action == VERDICT_SET_AFFINITY && listener->cores)
        response.error = -set_affinity(listener, &request);
    else if (verdict.action != VERDICT_REFUSE)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_SEND, &response);
    if (*verdict.what)
        result_deny(result, arena,
                    (struct denial){.kind = "syscall",
                                    .what = verdict.what,
                                    .hint = *verdict.hint ? verdict.hint : NULL,
                                    .count = 1,
                                    .routine = verdict.routine});
}
