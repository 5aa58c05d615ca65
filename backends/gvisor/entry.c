/* The first process that runsc starts. */
#include "backends/backend.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/guest/guest.h"
#include "backends/gvisor/gvisor.h"
#include "backends/jail/mount/calls.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

/* The engine's /dev is writable memory that belongs to its root, who is the command. */
static bool close_up_dev(const struct guest *guest, struct error *error)
{
    static const char *const unwanted[] = {"/dev/fuse", "/dev/net/tun", "/dev/net"};
    for_each_in (path, unwanted)
        if (remove(*path) < 0 && errno != ENOENT)
            return fail_errno(error, "cannot remove %s", *path);
    if (guest->job.settings.link_tty && guest->terminal >= 0 &&
        (unlink("/dev/tty") < 0 || symlink(fd_name(GUEST_TERMINAL).path, "/dev/tty") < 0))
        return fail_errno(error, "cannot make /dev/tty");
    return (chown("/dev", GUEST_INIT_ID, GUEST_INIT_ID) == 0 && chmod("/dev", 0755) == 0) ||
           fail_errno(error, "cannot make /dev read-only");
}

static bool lay(const char *from, const char *place, struct error *error)
{
    auto_arena arena = {0};
    return mount_path(text_format(&arena, "%s%s", from, place),
                      text_format(&arena, LATE_ROOT "%s", place), NULL, MS_BIND, NULL) ||
           fail_errno(error, "the guest cannot mount %s", *place ? place : "its root");
}

/* Makes of the late root what runsc makes of a bundle. Nothing has looked below it before. */
static bool settle(struct guest *guest, struct error *error)
{
    const char *const own[] = {"/proc", "/sys", "/dev", "/dev/pts"};
    const struct guest_job *job = &guest->job;
    if (!path_exists(LATE_ROOT WORK_DIRECTORY))
        return fail(error, "this runsc does not see mounts that are made after its start");
    if (!job->settings.has_terminal)
        ioctl(STDIN_FILENO, TIOCNOTTY, 0);
    bool laid = lay(LATE_ROOT, "", error);
    for_each_in (place, own)
        laid = laid && lay("", *place, error);
    for_each (place, &job->writable)
        laid = laid && lay(job->settings.restricts_programs ? INERT_DIRECTORY "/root"
                                                            : LIVE_DIRECTORY "/root",
                           *place, error);
    for_each (place, &job->runnable)
        laid = laid && lay(LIVE_DIRECTORY "/root", *place, error);
    return laid;
}

int gvisor_guest_main(struct arena *arena)
{
    struct guest guest;
    struct error error;
    if (getpid() != 1)
        return EXIT_BX_ERROR;
    if (guest_call_supervisor(&guest, settle, arena, &error) && close_up_dev(&guest, &error))
        guest_serve(&guest, arena);
    dprintf(STDERR_FILENO, "bx: %s\n", error.message);
    channel_send_failure(guest.channel, STATUS_ERROR, &error);
    _exit(0);
}
