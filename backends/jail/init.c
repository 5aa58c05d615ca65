/* Furnishes the new namespaces, starts the command, and hands over to the reaper. */
#include "backends/jail/init.h"

#include "backends/base/fd.h"
#include "backends/jail/advice.h"
#include "backends/jail/command.h"
#include "backends/jail/reaper.h"
#include "backends/supervisor/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Keeps only what the command needs. Above all, the caller's own streams go. */
static bool shed_descriptors(struct jail *jail, int channel, struct error *error)
{
    const struct cgroup *cgroup = &jail->walls.cgroup;
    int keep[2 + CGROUP_WALLS] = {channel, cgroup_clone_target(cgroup)};
    for (size_t i = 0; i < cgroup->count; i++)
        keep[2 + i] = cgroup->nodes[i].tasks;
    /* A stream without a pipe holds the channel for now, so that nothing else takes its number. */
    for (int stream = 0; stream < 3; stream++) {
        int inner = jail->streams.inner[stream];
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

static bool raise_loopback(struct error *error)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    auto_fd control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (control < 0 || ioctl(control, SIOCSIFFLAGS, &loopback) < 0) {
        error_set_errno(error, "cannot bring up the sandbox's loopback");
        return advice_namespaces(error);
    }
    /* No port is privileged on a network of one's own. Where /proc/sys is read-only they stay so.
     */
    file_write(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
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
static bool open_terminal(const struct jail *jail, int *master, int *slave, struct error *error)
{
    const struct terminal *outer = &jail->streams.terminal;
    int unlock = 0;
    if ((*master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)) < 0 ||
        ioctl(*master, TIOCSPTLCK, &unlock) < 0 ||
        (*slave = ioctl(*master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
        !identity_give(&jail->identity, *slave, "") ||
        tcsetattr(*slave, TCSANOW, &outer->initial) < 0 ||
        ioctl(*slave, TIOCSWINSZ, &outer->size) < 0 || ioctl(*slave, TIOCSCTTY, 0) < 0)
        return fail_errno(error, "cannot make a terminal for the command");
    return true;
}

static bool connect_streams(const struct jail *jail, int input, int terminal, struct error *error)
{
    for (int stream = 0; stream < 3; stream++) {
        enum stream_kind kind = jail->streams.kinds[stream];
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

/* Builds the root, and sends the supervisor what it needs to watch and to relay. */
static bool furnish(const struct jail *jail, int channel, int *terminal, struct error *error)
{
    const struct input *input = &jail->streams.input;
    struct input_file file = {input->path, input->info};
    struct rootfs rootfs;
    auto_fd master = -1;
    if (!rootfs_build(&rootfs, &jail->view, &jail->identity, &jail->host, &file, error) ||
        (jail->streams.terminal.outer >= 0 && !open_terminal(jail, &master, terminal, error)))
        return false;
    if (rootfs.input >= 0 && lseek(rootfs.input, input->start, SEEK_SET) < 0)
        fd_close(&rootfs.input);
    int handles[HANDLE_COUNT] = {[HANDLE_PROC] = rootfs.proc,
                                 [HANDLE_DISK] = rootfs.disk,
                                 [HANDLE_WORKSPACE] = rootfs.workspace_layer,
                                 [HANDLE_INPUT] = rootfs.input,
                                 [HANDLE_TERMINAL] = fd_take(&master)};
    struct message ready = {.type = REPORT_READY, .number = rootfs.workspace_kind == MOUNT_COPY};
    bool sent = connect_streams(jail, rootfs.input, *terminal, error) &&
                (channel_send_handles(channel, &ready, handles) ||
                 fail_errno(error, "cannot report to the supervisor"));
    for_each_in (handle, handles)
        fd_close(handle);
    return sent;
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
    return identity_drop_privileges(false, error);
}

static bool start(struct jail *jail, int channel, struct reaper *reaper, struct error *error)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || setsid() < 0)
        return fail_errno(error, "cannot start the sandbox's session");
    struct command command = {.jail = jail, .terminal = -1, .umask = umask(0)};
    if (!shed_descriptors(jail, channel, error) || !take_identity(jail, channel, error) ||
        !name_host(error) || (!jail->job->policy->host_network && !raise_loopback(error)) ||
        !furnish(jail, channel, &command.terminal, error))
        return false;
    wipe_command_line(jail->job->launcher_argv);
    /* Init's memory holds the caller's whole environment. This shuts the command out of it. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail_errno(error, "cannot protect init");
    if (!command_start(&command, &reaper->command, &reaper->listener.fd, &reaper->outcome))
        return false;
    /* The streams must reach their end when the command closes them. */
    for (int stream = 0; stream < 3; stream++)
        close(stream);
    fd_close(&command.terminal);
    return lay_down_privileges(jail, error);
}

_Noreturn void init_main(struct jail *jail, int channel)
{
    const struct cores *cores = &jail->walls.cores;
    struct reaper reaper = {
        .arena = jail->job->arena,
        .channel = channel,
        .timeout_ms = jail->job->policy->timeout_ms,
        .listener = {.fd = -1,
                     .policy = jail->job->policy,
                     .writes_host = jail->view.writes_host,
                     .cores = cores->pinned ? &cores->set : NULL},
    };
    if (start(jail, channel, &reaper, &reaper.outcome.error))
        reaper_run(&reaper);
    else
        channel_send_failure(channel, reaper.outcome.status, &reaper.outcome.error);
    _exit(0);
}
