/* A guest that boots before its run exists, and gets its root later. Under gVisor a fork costs as
 * much as all the rest of a warm start, and whatever is done for the first time costs double. So
 * everything that can be done beforehand is. */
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

static bool bind_into_root(const char *from, const char *place, struct error *error)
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

/* Mounts in the late root what the engine has mounted in the first. Nothing has looked below the
 * late root before, so nothing of it is cached. */
static bool mount_root(const struct guest_config *config, struct error *error)
{
    const char *const own[] = {"/proc", "/sys", "/dev", "/dev/pts"};
    bool bound = (config->settings.has_terminal || give_up_terminal(error)) &&
                 bind_into_root(LATE_ROOT, "", error);
    for_each_in (place, own)
        bound = bound && bind_into_root("", *place, error);
    for_each (place, &config->writable)
        bound =
            bound && bind_into_root(config->settings.restricts_programs ? NOEXEC_DIRECTORY "/root"
                                                                        : LIVE_DIRECTORY "/root",
                                    *place, error);
    for_each (place, &config->runnable)
        bound = bound && bind_into_root(LIVE_DIRECTORY "/root", *place, error);
    return bound;
}

/* This leaves gVisor with a spare address space for the command's exec. */
static void warm_up_exec(void)
{
    pid_t child = fork();
    if (child == 0) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        execl(ENGINE_SELF, ENGINE_SELF, "--version", NULL);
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

bool guest_prepare_late_root(struct guest *guest, struct error *error)
{
    if (!guest_fork_standby(guest, error))
        return false;
    if (channel_receive(guest->link, &(struct message){0}, NULL) <= 0)
        return fail(error, "the guest cannot confine the command");
    warm_up_exec();
    guest_touch_memory();
    channel_send(guest->channel, &(struct message){.type = REPORT_READY});
    return guest_await_config(guest, ORDER_MOUNT_ROOT, error) && mount_root(&guest->config, error);
}

/* gVisor cannot pivot away from its first root, and makes no user namespace after a chroot. */
bool guest_enter_late_root(const struct guest *guest, struct error *error)
{
    return !guest->config.settings.late_root || (chroot(LATE_ROOT) == 0 && chdir("/") == 0) ||
           fail_errno(error, "the guest cannot enter its root");
}
