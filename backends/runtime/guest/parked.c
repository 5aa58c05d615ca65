/* A guest that waits for its run. Under gVisor a fork costs as much as all the rest of a warm
 * start, and whatever is done for the first time costs double, so all that can be is done
 * beforehand. */
#include "backends/api/backend.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/engine.h"
#include "backends/runtime/guest/guest.h"
#include "backends/runtime/mount/calls.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, SOON_USED = 120 << 10 };

static bool lay(const char *from, const char *place, struct error *error)
{
    auto_arena arena = {0};
    return mount_path(text_format(&arena, "%s%s", from, place),
                      text_format(&arena, LATE_ROOT "%s", place), NULL, MS_BIND, NULL) ||
           fail_errno(error, "the guest cannot mount %s", *place ? place : "its root");
}

/* In a run without one, the terminal is the engine's log. The command could otherwise reach it
 * through /proc, or through /dev/tty where runsc opens that and lacks TIOCNOTTY. */
static bool give_up_terminal(struct error *error)
{
    ioctl(STDIN_FILENO, TIOCNOTTY, 0);
    auto_fd null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    auto_fd still = open("/dev/tty", O_RDONLY | O_NOCTTY | O_CLOEXEC);
    return (dup2(null, STDIN_FILENO) >= 0 && (still < 0 || unlink("/dev/tty") == 0)) ||
           fail_errno(error, "the guest cannot give up its terminal");
}

/* Makes of the late root what runsc makes of a bundle. Nothing has looked below it before. */
static bool settle(const struct guest_job *job, struct error *error)
{
    const char *const own[] = {"/proc", "/sys", "/dev", "/dev/pts"};
    bool laid =
        (job->settings.has_terminal || give_up_terminal(error)) && lay(LATE_ROOT, "", error);
    for_each_in (place, own)
        laid = laid && lay("", *place, error);
    for_each (place, &job->writable)
        laid = laid && lay(job->settings.restricts_programs ? NOEXEC_DIRECTORY "/root"
                                                            : LIVE_DIRECTORY "/root",
                           *place, error);
    for_each (place, &job->runnable)
        laid = laid && lay(LIVE_DIRECTORY "/root", *place, error);
    return laid;
}

/* It leaves gVisor with a spare address space for the command's exec. */
static void rehearse(void)
{
    pid_t child = fork();
    if (child == 0) {
        execl(ENGINE_SELF, ENGINE_SELF, GUEST_SUBCOMMAND, NULL);
        _exit(0);
    }
    waitpid(child, NULL, 0);
}

__attribute__((no_sanitize("address"))) static int touch_segments(struct dl_phdr_info *object,
                                                                  size_t size, void *unused)
{
    (void)size, (void)unused;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        for (size_t at = 0; segment->p_type == PT_LOAD && at < segment->p_memsz; at += PAGE)
            // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
            (void)*(volatile const char *)(object->dlpi_addr + segment->p_vaddr + at);
    return 0;
}

__attribute__((no_sanitize("address"))) void guest_touch_memory(void)
{
    volatile char stack[SOON_USED];
    volatile char *heap = malloc(SOON_USED);
    for (size_t at = 0; heap && at < SOON_USED; at += PAGE)
        stack[at] = heap[at] = 0;
    (void)stack[0];
    free((void *)heap);
    dl_iterate_phdr(touch_segments, NULL);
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
    /* If init gives up the terminal, its own group is sent SIGHUP, which the command would get. */
    if (setpgid(guest->standby, guest->standby) < 0)
        return fail_errno(error, "cannot give the command a process group");
    return channel_receive(guest->gate, &(struct message){0}, NULL) > 0 ||
           fail(error, "the guest cannot confine the command");
}

bool guest_park(struct guest *guest, struct arena *arena, struct error *error)
{
    struct message order;
    if (!fork_standby(guest, arena, error))
        return false;
    rehearse();
    guest_touch_memory();
    channel_send(guest->channel, &(struct message){.type = REPORT_READY});
    /* Both read the job while the root is still being built. */
    int *job = &guest->handles[HANDLE_GUEST_JOB];
    if (!guest_take_order(guest, guest->channel, &order, arena, error))
        return false;
    channel_send_handles(guest->gate, &order, guest->handles);
    fd_close(job);
    if (!guest_take_order(guest, guest->channel, &order, arena, error) ||
        !settle(&guest->job, error))
        return false;
    fd_close(job);
    channel_send(guest->channel, &(struct message){.type = REPORT_READY});
    return true;
}
