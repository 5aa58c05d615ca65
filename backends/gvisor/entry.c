/* The first process that runsc starts: the guest's init, with what is particular to gVisor. */
#include "backends/base/fd.h"
#include "backends/gvisor/internal.h"
#include "backends/runtime/guest/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static bool limit_processes(rlim_t count, const struct guest_settings *settings,
                            struct error *error)
{
    return settings->pids == NO_LIMIT ||
           setrlimit(RLIMIT_NPROC, &(struct rlimit){count, count}) == 0 ||
           fail_errno(error, "cannot limit the number of processes");
}

/* gVisor can map only one user to the host, its root. So the command stays that user, and has the
 * policy's number in a user namespace of its own. */
static bool become_user(const struct guest_settings *settings, struct error *error)
{
    /* Init stays counted under the user that it started as. */
    if (!limit_processes(settings->pids + 1, settings, error))
        return false;
    if (unshare(CLONE_NEWUSER) < 0)
        return fail_errno(error, "cannot create the command's user namespace");
    return identity_map_self(&(struct identity){.uid = settings->uid, .gid = settings->gid}, error);
}

/* Runs in a child of init that is still in the first user namespace, where it may map any user. */
static bool map_users(const struct guest *guest, int go_ahead)
{
    const struct guest_settings *settings = &guest->config.settings;
    const char *const format = "%u 0 1\n%u %u 1\n";
    return read(go_ahead, &(char){0}, 1) == 0 &&
           file_write(
               AT_FDCWD, "/proc/1/uid_map",
               text_format(guest->arena, format, settings->uid, guest->init_id, GUEST_INIT_ID)) &&
           file_write(
               AT_FDCWD, "/proc/1/gid_map",
               text_format(guest->arena, format, settings->gid, guest->init_id, GUEST_INIT_ID));
}

/* The commands of a live sandbox must share that namespace to see into each other, and gVisor lets
 * no process join one. So init enters it first, with a second user for itself. */
static bool enter_shared_namespace(struct guest *guest, struct error *error)
{
    const struct guest_settings *settings = &guest->config.settings;
    int go_ahead[2];
    int status;
    while (guest->init_id == settings->uid || guest->init_id == settings->gid)
        guest->init_id++;
    pid_t mapper = pipe(go_ahead) == 0 ? fork() : -1;
    if (mapper < 0)
        return fail_errno(error, "cannot create the commands' user namespace");
    close(go_ahead[1 - (mapper > 0)]);
    if (mapper == 0)
        _exit(!map_users(guest, go_ahead[0]));
    bool entered = unshare(CLONE_NEWUSER) == 0;
    close(go_ahead[1]);
    return (waitpid(mapper, &status, 0) == mapper && entered && status == 0) ||
           fail(error, "cannot create the commands' user namespace");
}

/* The standby process counts too. */
static bool become_live_user(const struct guest_settings *settings, struct error *error)
{
    return limit_processes(settings->pids + 1, settings, error) &&
           ((setresgid(settings->gid, settings->gid, settings->gid) == 0 &&
             setresuid(settings->uid, settings->uid, settings->uid) == 0) ||
            fail_errno(error, "cannot become the sandbox's user"));
}

static bool link_terminal(const struct guest *guest, struct error *error)
{
    if (guest->terminal < 0 || guest->config.settings.terminal_link == LINK_NOTHING)
        return true;
    const char *name =
        guest->config.settings.terminal_link == LINK_DEV_TTY ? "/dev/tty" : "/dev/console";
    return ((unlink(name) == 0 || errno == ENOENT) &&
            symlink(fd_name(GUEST_TERMINAL).path, name) == 0) ||
           fail_errno(error, "cannot make %s", name);
}

/* The engine's /dev is writable memory that belongs to its root, who is the command. */
static bool restrict_dev(const struct guest *guest, struct error *error)
{
    static const char *const unwanted[] = {"/dev/fuse", "/dev/net/tun", "/dev/net"};
    for_each_in (path, unwanted)
        if (remove(*path) < 0 && errno != ENOENT)
            return fail_errno(error, "cannot remove %s", *path);
    if (!link_terminal(guest, error))
        return false;
    return (chown("/dev", GUEST_INIT_ID, GUEST_INIT_ID) == 0 && chmod("/dev", 0755) == 0) ||
           fail_errno(error, "cannot make /dev read-only");
}

static bool prepare(struct guest *guest, struct error *error)
{
    const struct guest_settings *settings = &guest->config.settings;
    if (!guest_connect(guest, error))
        return false;
    guest->become_user = settings->live ? become_live_user : become_user;
    if (settings->late_root && !guest_prepare_late_root(guest, error))
        return false;
    if (settings->has_terminal && (guest->terminal = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)) < 0)
        return fail_errno(error, "the guest cannot keep its terminal");
    return restrict_dev(guest, error) && (!settings->live || enter_shared_namespace(guest, error));
}

int gvisor_guest_main(struct arena *arena, char **arguments)
{
    struct guest guest = guest_new(arena);
    struct error error;
    if (getpid() != 1 || arguments[0])
        return EXIT_BX_ERROR;
    if (prepare(&guest, &error))
        guest_serve(&guest);
    dprintf(STDERR_FILENO, "bx: %s\n", error.message);
    channel_send_failure(guest.channel, STATUS_ERROR, &error);
    _exit(0);
}
