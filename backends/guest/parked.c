/* A guest that waits for its run. Under gVisor a fork costs as much as all the rest of a warm
 * start, and whatever is done for the first time costs double, so all that can be is done
 * beforehand. */
#include "backends/backend.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/guest/guest.h"
#include "backends/jail/engine.h"
#include "backends/jail/mount/calls.h"

#include <sys/wait.h>
#include <unistd.h>

static bool lay(const char *from, const char *place, struct error *error)
{
    auto_arena arena = {0};
    return mount_path(text_format(&arena, "%s%s", from, place),
                      text_format(&arena, LATE_ROOT "%s", place), NULL, MS_BIND, NULL) ||
           fail_errno(error, "the guest cannot mount %s", *place ? place : "its root");
}

/* Makes of the late root what runsc makes of a bundle. Nothing has looked below it before. */
static bool settle(const struct guest_job *job, struct error *error)
{
    const char *const own[] = {"/proc", "/sys", "/dev", "/dev/pts"};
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

/* It leaves gVisor with a spare address space for the command's exec. */
static void rehearse(void)
{
    mount_path("/proc", "/tmp", NULL, MS_BIND, NULL);
    pid_t child = fork();
    if (child == 0) {
        execl(ENGINE_SELF, ENGINE_SELF, GUEST_SUBCOMMAND, NULL);
        _exit(0);
    }
    waitpid(child, NULL, 0);
}

static bool fork_standby(struct guest *guest, struct arena *arena, struct error *error)
{
    auto_fd theirs = -1;
    sigset_t all;
    sigfillset(&all);
    if (!channel_open(&guest->gate, &theirs, error))
        return false;
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || (guest->standby = fork()) < 0)
        return fail_errno(error, "the guest cannot start the command");
    if (guest->standby == 0) {
        fd_close(&guest->gate);
        guest_stand_by(guest, theirs, arena);
    }
    return channel_receive(guest->gate, &(struct message){0}, NULL) > 0 ||
           fail(error, "the guest cannot confine the command");
}

bool guest_park(struct guest *guest, struct arena *arena, struct error *error)
{
    struct message order;
    if (!fork_standby(guest, arena, error))
        return false;
    rehearse();
    channel_send(guest->channel, &(struct message){.type = REPORT_READY});
    if (!guest_take_order(guest, guest->channel, &order, arena, error) ||
        !settle(&guest->job, error))
        return false;
    channel_send(guest->channel, &(struct message){.type = REPORT_READY});
    return true;
}
