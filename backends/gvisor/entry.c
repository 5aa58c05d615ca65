/* The first process that runsc starts. */
#include "backends/api/backend.h"
#include "backends/base/fd.h"
#include "backends/runtime/guest/guest.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static bool link_terminal(const struct guest *guest, struct error *error)
{
    if (guest->terminal < 0 || guest->job.settings.terminal_link == LINK_NOTHING)
        return true;
    const char *name =
        guest->job.settings.terminal_link == LINK_DEV_TTY ? "/dev/tty" : "/dev/console";
    return ((unlink(name) == 0 || errno == ENOENT) &&
            symlink(fd_name(GUEST_TERMINAL).path, name) == 0) ||
           fail_errno(error, "cannot make %s", name);
}

/* The engine's /dev is writable memory that belongs to its root, who is the command. */
static bool close_up_dev(const struct guest *guest, struct error *error)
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

int gvisor_guest_main(struct arena *arena)
{
    struct guest guest;
    struct error error;
    if (getpid() != 1)
        return EXIT_BX_ERROR;
    if (guest_call_supervisor(&guest, arena, &error) && close_up_dev(&guest, &error))
        guest_serve(&guest, arena);
    dprintf(STDERR_FILENO, "bx: %s\n", error.message);
    channel_send_failure(guest.channel, STATUS_ERROR, &error);
    _exit(0);
}
