/* Configures a machine that has woken from a snapshot, and starts the guest's init. */
#include "backends/base/fd.h"
#include "backends/microvm/machine/machine.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/random.h>
#include <linux/securebits.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool set_clock_and_seed(const struct start *start, struct error *error)
{
    struct {
        int bits, size;
        unsigned char seed[sizeof start->seed];
    } entropy = {CHAR_BIT * sizeof start->seed, sizeof start->seed, {0}};
    memcpy(entropy.seed, start->seed, sizeof entropy.seed);
    if (clock_settime(CLOCK_REALTIME, &start->now) < 0)
        return fail_errno(error, "the guest cannot set its clock");
    /* Added entropy would otherwise reach the generator only with its next scheduled reseeding. */
    auto_fd random = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    return (random >= 0 && ioctl(random, RNDADDENTROPY, &entropy) == 0 &&
            ioctl(random, RNDRESEEDCRNG) == 0) ||
           fail_errno(error, "the guest cannot reseed its random numbers");
}

/* The capabilities outlast the change of user, since emptying the bounding set takes one. */
static bool become_user(const struct guest_settings *settings, struct error *error)
{
    struct rlimit files = {1024, MOST_FILES};
    if (setrlimit(RLIMIT_NOFILE, &files) < 0 ||
        prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0) < 0 || setgroups(0, NULL) < 0 ||
        setresgid(settings->gid, settings->gid, settings->gid) < 0 ||
        setresuid(settings->uid, settings->uid, settings->uid) < 0 ||
        prctl(PR_SET_SECUREBITS, 0, 0, 0, 0) < 0)
        return fail_errno(error, "cannot become the sandbox's user");
    return true;
}

static _Noreturn void become_init(struct guest *guest)
{
    struct error error;
    const int keep[] = {guest->channel, guest->cgroup};
    guest->become_user = become_user;
    /* Only what is written through a mapping; see root.c. */
    guest->caches_writes = true;
    guest->init_id += guest->init_id == guest->config.settings.uid;
    if (!fd_close_others(keep, COUNT_OF(keep)) || setsid() < 0)
        error_set_errno(&error, "the guest cannot start its session");
    else if (machine_enter_root(&guest->config, guest->arena, &guest->input_file, &error))
        guest_serve(guest);
    channel_send_failure(guest->channel, STATUS_ERROR, &error);
    _exit(0);
}

/* Pages that are written through a mapping go to the host within about two seconds. Init and the
 * machine send to each other without regard to room, so the orders get enough that neither waits.
 */
static bool prepare_live(const struct machine *machine, struct error *error)
{
    const int room = 64 << 20;
    return (file_write(AT_FDCWD, "/proc/sys/vm/dirty_expire_centisecs", "100") &&
            file_write(AT_FDCWD, "/proc/sys/vm/dirty_writeback_centisecs", "100") &&
            setsockopt(machine->channel, SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof room) == 0) ||
           fail_errno(error, "the guest cannot prepare for many commands");
}

bool machine_launch(struct machine *machine, const struct start *start, struct builder config,
                    struct error *error)
{
    struct guest *guest = &machine->guest;
    char *kept = arena_alloc(machine->arena, config.length + 1);
    memcpy(kept, builder_text(&config), config.length);
    if (!set_clock_and_seed(start, error) ||
        !guest_config_parse(&guest->config, kept, config.length, machine->arena, error) ||
        !machine_open_cgroup(guest, error) || !machine_open_network(machine, error) ||
        !channel_open(&machine->channel, &guest->channel, error) ||
        (guest->config.settings.live && !prepare_live(machine, error)))
        return false;
    machine->init = (pid_t)syscall(SYS_clone, CLONE_NEWPID | CLONE_NEWNS | SIGCHLD, 0, 0, 0, 0);
    if (machine->init == 0)
        become_init(guest);
    fd_close(&guest->channel);
    return machine->init > 0 || fail_errno(error, "the guest cannot start its init");
}
