/* The five pieces and the process limit, applied again inside the guest, and the exec. */
#include "backends/base/fd.h"
#include "backends/runtime/engine.h"
#include "backends/runtime/guest/guest.h"
#include "backends/runtime/identity.h"
#include "backends/runtime/jail/exec.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/seccomp.h>
#include <linux/securebits.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static bool connect_streams(const struct guest *guest, struct error *error)
{
    bool connected = guest->terminal < 0 || guest->job.settings.terminal_link == LINK_NOTHING ||
                     dup2(guest->terminal, GUEST_TERMINAL) >= 0;
    for (int stream = 0; connected && stream < 3; stream++) {
        enum stream_kind kind = guest->kinds[stream];
        auto_fd null = kind == STREAM_NULL ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
        int source = kind == STREAM_TERMINAL ? guest->terminal
                     : kind == STREAM_NULL   ? null
                                             : guest->handles[stream];
        connected = kind == STREAM_CLOSED ? fcntl(stream, F_SETFD, FD_CLOEXEC) == 0
                                          : dup2(source, stream) >= 0;
    }
    return connected || fail_errno(error, "cannot set up the command's streams");
}

static bool restore_signals(const struct guest_settings *settings)
{
    for (int number = 1; number < SIGRTMIN; number++)
        if (sigismember(&settings->ignored, number) == 1 && signal(number, SIG_IGN) == SIG_ERR)
            return false;
    return sigprocmask(SIG_SETMASK, &settings->blocked, NULL) == 0;
}

static bool take_real_user(const struct guest_settings *settings, struct error *error)
{
    /* Capabilities outlast the change, since emptying the bounding set takes one. */
    struct rlimit files = {1024, 524288};
    if (setrlimit(RLIMIT_NOFILE, &files) < 0 ||
        prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0) < 0 || setgroups(0, NULL) < 0 ||
        setresgid(settings->gid, settings->gid, settings->gid) < 0 ||
        setresuid(settings->uid, settings->uid, settings->uid) < 0 ||
        prctl(PR_SET_SECUREBITS, 0, 0, 0, 0) < 0)
        return fail_errno(error, "cannot become the sandbox's user");
    return true;
}

static bool take_mapped_user(const struct guest_settings *settings, struct error *error)
{
    /* Init stays counted under the user that it started as. */
    struct rlimit tasks = {settings->pids + 1, settings->pids + 1};
    if (settings->pids != NO_LIMIT && setrlimit(RLIMIT_NPROC, &tasks) < 0)
        return fail_errno(error, "cannot limit the number of processes");
    if (unshare(CLONE_NEWUSER) < 0)
        return fail_errno(error, "cannot create the command's user namespace");
    return identity_map_self(&(struct identity){.uid = settings->uid, .gid = settings->gid}, error);
}

/* gVisor cannot pivot away from its first root, and makes no user namespace after a chroot. */
bool guest_enter_late_root(const struct guest *guest, struct error *error)
{
    return !guest->late || (chroot(LATE_ROOT) == 0 && chdir("/") == 0) ||
           fail_errno(error, "the guest cannot enter its root");
}

static bool confine(const struct guest *guest, struct error *error)
{
    const struct guest_settings *settings = &guest->job.settings;
    if (setpgid(0, 0) < 0 || (guest->terminal >= 0 && tcsetpgrp(guest->terminal, getpid()) < 0))
        return fail_errno(error, "cannot give the command a process group");
    umask(settings->umask);
    return connect_streams(guest, error) &&
           (guest->late          ? guest_enter_late_root(guest, error)
            : guest->cgroup >= 0 ? take_real_user(settings, error)
                                 : take_mapped_user(settings, error)) &&
           identity_drop_privileges(guest->late ? KEEP_FOR_INIT : KEEP_NOTHING, error) &&
           exec_enter_directory(guest->job.cwd, error);
}

static bool prepare(const struct guest *guest, int gate, struct error *error)
{
    const struct guest_job *job = &guest->job;
    struct sock_fprog program = {(unsigned short)job->filter.length,
                                 (struct sock_filter *)job->filter.code};
    char nothing;
    if (!confine(guest, error))
        return false;
    if (read(gate, &nothing, 1) != 0 || !restore_signals(&job->settings) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) < 0)
        return fail_errno(error, "cannot load the seccomp filter in the guest");
    return true;
}

_Noreturn void guest_become_command(const struct guest *guest, int gate)
{
    const struct guest_job *job = &guest->job;
    struct result outcome = {.status = STATUS_ERROR};
    if (prepare(guest, gate, &outcome.error)) {
        auto_arena arena = {0};
        environ = (char **)job->environment.items;
        const char *path = getenv("PATH");
        char *shorter[] = {path ? text_format(&arena, "PATH=%s", path + guest->start.number) : NULL,
                           NULL};
        environ = shorter;
        execvpe(job->argv.items[0], (char *const *)job->argv.items,
                (char *const *)job->environment.items);
        int number = errno;
        exec_explain(job->argv.items[0], job->cwd, path, number, &outcome);
    }
    channel_send_failure(guest->channel, outcome.status, &outcome.error);
    _exit(EXIT_BX_ERROR);
}

_Noreturn void guest_stand_by(struct guest *guest, int gate, struct arena *arena)
{
    struct error error;
    struct message order = {.type = REPORT_READY};
    guest_touch_memory();
    /* The job comes first, and then the streams. */
    if (take_mapped_user(&guest->job.settings, &error) &&
        identity_empty_bounding_set(NULL, 0, &error) && channel_send(gate, &order) &&
        guest_take_order(guest, gate, &order, arena, &error) &&
        guest_take_order(guest, gate, &order, arena, &error))
        guest_become_command(guest, gate);
    channel_send_failure(guest->channel, STATUS_ERROR, &error);
    _exit(EXIT_BX_ERROR);
}
