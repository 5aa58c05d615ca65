/* Process 1 of the jail: builds the root, and then starts and reaps its process or its commands. */
#include "backends/base/fd.h"
#include "backends/runtime/advice.h"
#include "backends/runtime/init/reaper.h"
#include "backends/runtime/init/server.h"
#include "backends/runtime/jail/internal.h"
#include "backends/runtime/jail/landlock.h"
#include "backends/runtime/jail/standby.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct init {
    const struct jail *jail;
    int channel;
    int terminal; /* the slave side of the jail's, or -1 */
    struct standby standby;
    struct reaper reaper;
};

/* Keeps only what init needs. Above all, the caller's own streams are closed. */
static bool close_descriptors(const struct jail *jail, int channel, struct error *error)
{
    const struct cgroup *cgroup = &jail->limits.cgroup;
    int keep[3 + CGROUP_LIMITS + ENGINE_DESCRIPTORS] = {channel, cgroup_clone_target(cgroup),
                                                        jail->egress ? jail->egress->control : -1};
    for (size_t i = 0; i < cgroup->count; i++)
        keep[3 + i] = cgroup->nodes[i].tasks;
    for (size_t i = 0; i < jail->engine.descriptor_count; i++)
        keep[3 + CGROUP_LIMITS + i] = jail->engine.descriptors[i];
    /* Copies of the channel hold the three numbers, so that no other file gets one of them. */
    for (int stream = 0; stream < 3; stream++)
        if (dup2(channel, stream) < 0)
            return fail_errno(error, "cannot set up the command's streams");
    return fd_close_others(keep, COUNT_OF(keep)) || fail_errno(error, "cannot close descriptors");
}

static bool take_identity(const struct jail *jail, int channel, struct error *error)
{
    struct message order;
    if (jail->identity.role == BUILD_AS_USER)
        return identity_map_self(&jail->identity, error) || advice_namespaces(error);
    if (jail->identity.role == BUILD_AS_CONFINED_ROOT &&
        channel_receive(channel, &order, NULL) <= 0)
        return fail(error, "the supervisor is gone");
    return true;
}

static bool name_host(struct error *error)
{
    if (sethostname(SANDBOX_HOSTNAME, strlen(SANDBOX_HOSTNAME)) == 0 && setdomainname("", 0) == 0)
        return true;
    error_set_errno(error, "cannot set the sandbox's host name");
    return advice_namespaces(error);
}

/* Opens a terminal in the sandbox's own /dev/pts, as the session's controlling one. */
static bool open_terminal(struct init *init, int devpts, int *master, struct error *error)
{
    int unlock = 0;
    if ((*master = openat(devpts, "ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)) < 0 ||
        ioctl(*master, TIOCSPTLCK, &unlock) < 0 ||
        (init->terminal = ioctl(*master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
        !identity_give(&init->jail->identity, init->terminal, "") ||
        ioctl(init->terminal, TIOCSCTTY, 0) < 0)
        return fail_errno(error, "cannot make a terminal for the command");
    return true;
}

static bool open_handle(int *handles, enum handle handle, const char *path, int flags)
{
    return (handles[handle] = open(path, flags | O_CLOEXEC)) >= 0;
}

/* Sends the supervisor what it needs to watch the sandbox and to reach its files. */
static bool report_built(const struct init *init, struct rootfs *rootfs, int *handles,
                         struct error *error)
{
    const struct rootfs_spec *spec = &init->jail->root;
    const char *command_root = rootfs_command_root(spec);
    struct message ready = {.type = REPORT_READY, .number = rootfs->workspace_kind == MOUNT_COPY};
    rootfs_give_handles(rootfs, handles);
    if (spec->live) {
        struct packed packed = mount_report_write(&rootfs->report, init->jail->arena);
        ready.count = packed.size;
        if ((handles[HANDLE_DATA] = packed.file) < 0)
            return fail_errno(error, "cannot describe the sandbox's mounts");
    }
    if ((init->jail->options->hooks || !text_equal(command_root, "/")) &&
        (!open_handle(handles, HANDLE_ROOT, command_root, O_PATH) ||
         !open_handle(handles, HANDLE_MOUNTS, "/proc/self/ns/mnt", O_RDONLY)))
        return fail_errno(error, "cannot hand over the sandbox's files");
    if (spec->late_root && !open_handle(handles, HANDLE_NETWORK, "/proc/self/ns/net", O_RDONLY))
        return fail_errno(error, "cannot hand over the sandbox's network");
    if (!channel_send_handles(init->channel, &ready, handles))
        return fail_errno(error, "cannot report to the supervisor");
    channel_close_handles(handles);
    return true;
}

/* /proc/1/cmdline is readable by all, and bx's options are none of the command's business. */
static void wipe_command_line(char **argv)
{
    for (; argv && argv[0]; argv++)
        explicit_bzero(argv[0], strlen(argv[0]));
}

static bool build(struct init *init, struct error *error)
{
    const struct jail *jail = init->jail;
    struct rootfs rootfs;
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || setsid() < 0)
        return fail_errno(error, "cannot start the sandbox's session");
    if (!close_descriptors(jail, init->channel, error) ||
        !take_identity(jail, init->channel, error))
        return false;
    auto_fd devpts = rootfs_create_devpts(error);
    if (devpts < 0 ||
        (jail->has_terminal && !open_terminal(init, devpts, &handles[HANDLE_TERMINAL], error)) ||
        !standby_fork(&init->standby, error))
        return false;
    if (jail->egress)
        close(jail->egress->control);
    for (size_t i = 0; i < jail->engine.descriptor_count; i++)
        close(jail->engine.descriptors[i]);
    umask(0);
    /* The pivot waits, because a user namespace cannot be made while the root is being changed. */
    if (!name_host(error) ||
        !rootfs_build(&rootfs, &jail->root, &jail->identity, &jail->host, devpts, error) ||
        !standby_await(&init->standby, error) || !rootfs_enter(error) ||
        !report_built(init, &rootfs, handles, error))
        return false;
    wipe_command_line(jail->options->launcher_argv);
    /* Init's memory holds the caller's whole environment. This shuts the command out of it. */
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 || fail_errno(error, "cannot protect init");
}

static bool drop_privileges(const struct jail *jail, struct error *error)
{
    if (identity_is_root(&jail->identity) && !identity_leave_root(&jail->identity, error))
        return false;
    /* A change of user resets both of these. If bx has died meanwhile, the channel shows it. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
        return fail_errno(error, "cannot protect init");
    return identity_drop_privileges(0, error);
}

/* Returns false if the jail is broken. A program that cannot be executed is only reported. */
static bool start(struct init *init, const struct message *order, int *handles)
{
    struct standby *standby = &init->standby;
    struct result *outcome = &init->reaper.outcome;
    if (!(order->number & EXEC_BACKGROUND)) {
        if (order_uses_terminal(order) && tcsetpgrp(init->terminal, standby->pid) < 0)
            return fail_errno(&outcome->error, "cannot give the command a process group");
        channel_send(init->channel, &(struct message){.type = REPORT_STARTED});
    }
    handles[HANDLE_TERMINAL] = order_uses_terminal(order) ? init->terminal : -1;
    bool running = standby_release(standby, order, handles, outcome);
    handles[HANDLE_TERMINAL] = -1;
    if (!running && outcome->status != STATUS_ERROR)
        channel_send_failure(init->channel, outcome->status, &outcome->error);
    return running || outcome->status != STATUS_ERROR;
}

/* The first standby process has made the namespaces, and is not needed any more. Init takes on the
 * Landlock rules itself, so that all the commands share one domain: a process may look into
 * another, as a debugger does, only within its own. */
static bool serve_commands(struct init *init, struct error *error)
{
    const struct jail *jail = init->jail;
    struct standby *standby = &init->standby;
    if (kill(standby->pid, SIGKILL) < 0 || waitpid(standby->pid, NULL, 0) < 0)
        return fail_errno(error, "cannot end the sandbox's first process");
    fd_close(&standby->link);
    fd_close(&standby->notifier);
    if (!drop_privileges(jail, error) || !landlock_restrict(&jail->root, jail->landlock, error))
        return false;
    server_serve_commands(&(struct server){.channel = init->channel,
                                           .fork_standby = standby_fork_later,
                                           .context = standby,
                                           .terminal = -1,
                                           .notifier = init->reaper.notifier});
    return true;
}

/* Returns false, with an error, if the supervisor is to be told why init ends. */
static bool serve(struct init *init)
{
    struct reaper *reaper = &init->reaper;
    struct message order;
    struct message finished;
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    do {
        if (channel_receive(init->channel, &order, handles) <= 0)
            return true;
    } while (order.type != ORDER_EXEC && order.type != ORDER_SERVE);
    if (order.type == ORDER_SERVE)
        return serve_commands(init, &reaper->outcome.error);
    if (!start(init, &order, handles))
        return false;
    /* The streams must reach their end when the command closes them. */
    channel_close_handles(handles);
    /* This takes a while, so the command does not wait for it. */
    if (!drop_privileges(init->jail, &reaper->outcome.error))
        return false;
    reaper->command = init->standby.pid;
    reaper->notifier.fd = init->standby.notifier;
    reaper->timeout_ms = order.timeout_ms;
    reaper->background = order.number & EXEC_BACKGROUND;
    if (reaper_run(reaper, &finished))
        channel_send(init->channel, &finished);
    return true;
}

_Noreturn void init_main(const struct jail *jail, int channel)
{
    const struct cores *cores = &jail->limits.cores;
    struct init init = {
        .jail = jail,
        .channel = channel,
        .terminal = -1,
        .standby = {jail, .link = -1, .notifier = -1, .user_namespace = -1, .cgroup_namespace = -1},
        .reaper = {.arena = jail->arena,
                   .channel = channel,
                   .terminal = -1,
                   .input = -1,
                   .notifier = {.policy = jail->plan->policy,
                                .for_engine = jail->engine.filter != NULL,
                                .serves_openat2 = jail->engine.needs_openat2,
                                /* What a late root can do is not known yet. */
                                .writes_host = jail->plan->writes_host || jail->root.late_root,
                                .cores = cores->pinned ? &cores->set : NULL}},
    };
    if (!build(&init, &init.reaper.outcome.error) || !serve(&init))
        channel_send_failure(channel, STATUS_ERROR, &init.reaper.outcome.error);
    _exit(0);
}
