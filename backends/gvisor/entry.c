/* The first process that runsc starts: the guest's init, with what is particular to gVisor. */
#include "backends/base/fd.h"
#include "backends/gvisor/internal.h"
#include "backends/runtime/guest/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

/* gVisor can map only one user to the host, its root. So the command stays that user, and has the
 * policy's number in a user namespace of its own. */
static bool become_user(const struct guest_settings *settings, struct error *error)
{
    /* Init stays counted under the user that it started as. */
    struct rlimit tasks = {settings->pids + 1, settings->pids + 1};
    if (settings->pids != NO_LIMIT && setrlimit(RLIMIT_NPROC, &tasks) < 0)
        return fail_errno(error, "cannot limit the number of processes");
    if (unshare(CLONE_NEWUSER) < 0)
        return fail_errno(error, "cannot create the command's user namespace");
    return identity_map_self(&(struct identity){.uid = settings->uid, .gid = settings->gid}, error);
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
    guest->become_user = become_user;
    if (!guest_connect(guest, error) ||
        (settings->late_root && !guest_prepare_late_root(guest, error)))
        return false;
    if (settings->has_terminal && (guest->terminal = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)) < 0)
        return fail_errno(error, "the guest cannot keep its terminal");
    return restrict_dev(guest, error);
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
