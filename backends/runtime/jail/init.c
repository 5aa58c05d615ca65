/* Furnishes the new namespaces, starts the command, and hands over to the reaper. */
#include "backends/runtime/jail/init.h"

#include "backends/base/fd.h"
#include "backends/runtime/advice.h"
#include "backends/runtime/jail/command.h"
#include "backends/runtime/jail/reaper.h"
#include "backends/runtime/network/egress.h"
#include "backends/runtime/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

/* An engine with a guest gets only a log and the terminal, which runsc takes from any of the three.
 * The command's streams go straight to the guest. */
static enum stream_kind kind_of(const struct jail *jail, int stream)
{
    if (!jail_has_guest(jail))
        return jail->streams.kinds[stream];
    return jail_has_terminal(jail) && (stream == 0 || jail_nests(jail)) ? STREAM_TERMINAL
           : stream > 0                                                 ? STREAM_PIPE
                                                                        : STREAM_NULL;
}

/* Keeps only what the command needs. Above all, the caller's own streams go. */
static bool shed_descriptors(const struct jail *jail, int channel, struct error *error)
{
    const struct cgroup *cgroup = &jail->limits.cgroup;
    int keep[3 + CGROUP_LIMITS + ENGINE_DESCRIPTORS] = {
        channel, cgroup_clone_target(cgroup), jail->job->egress ? jail->job->egress->control : -1};
    for (size_t i = 0; i < cgroup->count; i++)
        keep[3 + i] = cgroup->nodes[i].tasks;
    for (size_t i = 0; jail->engine && i < jail->engine->descriptor_count; i++)
        keep[3 + CGROUP_LIMITS + i] = jail->engine->descriptors[i];
    /* A stream without a pipe holds the channel for now, so that nothing else takes its number. */
    for (int stream = 0; stream < 3; stream++) {
        int inner = jail_has_guest(jail) ? jail->streams.log_inner : jail->streams.inner[stream];
        if (dup2(inner >= 0 ? inner : channel, stream) < 0)
            return fail_errno(error, "cannot set up the command's streams");
    }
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

/* A terminal from the sandbox's own /dev/pts, which becomes the session's controlling one. */
static bool open_terminal(const struct jail *jail, int devpts, int *master, int *slave,
                          struct error *error)
{
    const struct terminal *outer = &jail->streams.terminal;
    int unlock = 0;
    if ((*master = openat(devpts, "ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)) < 0 ||
        ioctl(*master, TIOCSPTLCK, &unlock) < 0 ||
        (*slave = ioctl(*master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
        !identity_give(&jail->identity, *slave, "") ||
        (outer->outer >= 0 && tcsetattr(*slave, TCSANOW, &outer->initial) < 0) ||
        ioctl(*slave, TIOCSWINSZ, &outer->size) < 0 || ioctl(*slave, TIOCSCTTY, 0) < 0)
        return fail_errno(error, "cannot make a terminal for the command");
    return true;
}

static bool connect_streams(const struct jail *jail, int input, int terminal, struct error *error)
{
    for (int stream = 0; stream < 3; stream++) {
        enum stream_kind kind = kind_of(jail, stream);
        auto_fd null = kind == STREAM_NULL
                           ? open("/dev/null", (stream ? O_WRONLY : O_RDONLY) | O_CLOEXEC)
                           : -1;
        int source = kind == STREAM_TERMINAL ? terminal : kind == STREAM_NULL ? null : input;
        bool replace =
            kind == STREAM_TERMINAL || kind == STREAM_NULL || (stream == 0 && input >= 0);
        if ((replace && dup2(source, stream) < 0) ||
            (kind == STREAM_CLOSED && fcntl(stream, F_SETFD, FD_CLOEXEC) < 0))
            return fail_errno(error, "cannot set up the command's streams");
    }
    return true;
}

/* Opens the streams that are no pipes, and forks the command with them. */
static bool fork_with_streams(struct command *command, int devpts, int *handles,
                              struct error *error)
{
    const struct jail *jail = command->jail;
    const struct input *input = &jail->streams.input;
    int *file = &handles[HANDLE_INPUT];
    if (input->path)
        *file = rootfs_reopen(&jail->identity, input->path, &input->info);
    if (*file >= 0 && lseek(*file, input->start, SEEK_SET) < 0)
        fd_close(file);
    bool forked =
        (!jail_has_terminal(jail) ||
         open_terminal(jail, devpts, &handles[HANDLE_TERMINAL], &command->terminal, error)) &&
        connect_streams(jail, jail_has_guest(jail) ? -1 : *file, command->terminal, error) &&
        command_fork(command, error);
    /* The streams must reach their end when the command closes them. */
    for (int stream = 0; stream < 3; stream++)
        close(stream);
    fd_close(&command->terminal);
    if (jail->job->egress)
        close(jail->job->egress->control);
    return forked;
}

/* Builds the root, and sends the supervisor what it needs to watch and to relay. */
static bool furnish(struct command *command, int channel, struct error *error)
{
    const struct jail *jail = command->jail;
    struct rootfs rootfs;
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    auto_fd devpts = rootfs_create_devpts(error);
    if (devpts < 0 || !fork_with_streams(command, devpts, handles, error))
        return false;
    umask(0);
    /* The pivot waits: a user namespace cannot be made while the root is being changed. */
    if (!name_host(error) ||
        !rootfs_build(&rootfs, &jail->plan, &jail->identity, &jail->host, devpts, error) ||
        !command_await(command, error) || !rootfs_enter(error))
        return false;
    memcpy(&handles[HANDLE_TMPFS], rootfs.sized, rootfs.sized_count * sizeof *handles);
    handles[HANDLE_PROC] = rootfs.proc;
    handles[HANDLE_GUEST_SOCKET] = rootfs.guest_socket;
    handles[HANDLE_DISK] = rootfs.disk;
    handles[HANDLE_WORKSPACE] = rootfs.workspace_layer;
    if ((jail->job->hooks || jail_nests(jail)) &&
        ((handles[HANDLE_ROOT] =
              open(jail_has_guest(jail) ? GUEST_ROOT : "/", O_PATH | O_CLOEXEC)) < 0 ||
         (handles[HANDLE_MOUNTS] = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC)) < 0))
        return fail_errno(error, "cannot hand over the sandbox's files");
    if (jail_parks(jail) &&
        (handles[HANDLE_NETWORK] = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC)) < 0)
        return fail_errno(error, "cannot hand over the sandbox's network");
    struct message ready = {.type = REPORT_READY, .number = rootfs.workspace_kind == MOUNT_COPY};
    if (!channel_send_handles(channel, &ready, handles))
        return fail_errno(error, "cannot report to the supervisor");
    for_each_in (handle, handles)
        fd_close(handle);
    return !jail->job->hooks || channel_receive(channel, &ready, NULL) > 0 ||
           fail(error, "the supervisor is gone");
}

/* /proc/1/cmdline is readable by all, and bx's options are none of the command's business. */
static void wipe_command_line(char **argv)
{
    for (; argv && argv[0]; argv++)
        explicit_bzero(argv[0], strlen(argv[0]));
}

static bool lay_down_privileges(const struct jail *jail, struct error *error)
{
    if (identity_is_root(&jail->identity) && !identity_leave_root(&jail->identity, error))
        return false;
    /* A change of user resets both of these. If bx died meanwhile, the channel says so. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
        return fail_errno(error, "cannot protect init");
    return identity_drop_privileges(KEEP_FOR_INIT, error);
}

static bool start(const struct jail *jail, int channel, struct reaper *reaper, struct error *error)
{
    struct command command = {.jail = jail, .terminal = -1, .link = -1, .notifier = -1};
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || setsid() < 0)
        return fail_errno(error, "cannot start the sandbox's session");
    if (!shed_descriptors(jail, channel, error) || !take_identity(jail, channel, error) ||
        !furnish(&command, channel, error))
        return false;
    wipe_command_line(jail->job->launcher_argv);
    /* Init's memory holds the caller's whole environment. This shuts the command out of it. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail_errno(error, "cannot protect init");
    if (!command_release(&command, &reaper->outcome))
        return false;
    for (size_t i = 0; jail->engine && i < jail->engine->descriptor_count; i++)
        close(jail->engine->descriptors[i]);
    reaper->command = command.pid;
    reaper->notifier.fd = command.notifier;
    return lay_down_privileges(jail, error);
}

_Noreturn void init_main(const struct jail *jail, int channel)
{
    const struct cores *cores = &jail->limits.cores;
    struct reaper reaper = {
        .arena = jail->job->arena,
        .channel = channel,
        .terminal = -1,
        .input = -1,
        .awaits_guest = jail_has_guest(jail),
        .timeout_ms = jail->job->policy->timeout_ms,
        .notifier = {.fd = -1,
                     .policy = jail->job->policy,
                     .for_engine = jail_has_guest(jail),
                     .serves_openat2 = jail_nests(jail),
                     .writes_host = jail->plan.writes_host || jail_parks(jail),
                     .cores = cores->pinned ? &cores->set : NULL},
    };
    struct message finished;
    if (!start(jail, channel, &reaper, &reaper.outcome.error))
        channel_send_failure(channel, reaper.outcome.status, &reaper.outcome.error);
    else if (reaper_run(&reaper, &finished))
        channel_send(channel, &finished);
    _exit(0);
}
