/* Makes a machine that has woken from a snapshot this run's own, and starts the guest's init. */
#include "backends/base/fd.h"
#include "backends/base/units.h"
#include "backends/microvm/machine/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/random.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool refresh(const struct start *start, struct error *error)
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

static bool write_limit(const char *file, uint64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%ju", (uintmax_t)value);
    return file_write(AT_FDCWD, file, text);
}

void machine_limit_memory(const struct machine *machine, uint64_t spoken_for)
{
    uint64_t limit = machine->guest.job.settings.memory_bytes;
    /* It was written once before the command started, and the host has its own limit. */
    if (limit != NO_LIMIT)
        write_limit(COMMAND_CGROUP "/memory.max", limit - MIN(spoken_for, limit));
}

static bool open_cgroup(struct guest *guest, struct error *error)
{
    const struct guest_settings *settings = &guest->job.settings;
    guest->cgroup = open(COMMAND_CGROUP, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (guest->cgroup >= 0 &&
            (settings->memory_bytes == NO_LIMIT ||
             write_limit(COMMAND_CGROUP "/memory.max", settings->memory_bytes)) &&
            (settings->pids == NO_LIMIT ||
             write_limit(COMMAND_CGROUP "/pids.max", settings->pids))) ||
           fail_errno(error, "the guest cannot set the command's limits");
}

uint64_t machine_limits_hit(void)
{
    char text[512];
    uint64_t hit = 0;
    if (file_read_start(AT_FDCWD, COMMAND_CGROUP "/memory.events", text, sizeof text) &&
        !strstr(text, "\noom_kill 0\n"))
        hit |= 1U << LIMIT_MEMORY;
    if (file_read_start(AT_FDCWD, COMMAND_CGROUP "/pids.events", text, sizeof text) &&
        !text_after(text, "max 0\n"))
        hit |= 1U << LIMIT_PIDS;
    return hit;
}

/* The pipes are the command's, so that it can open them again as /dev/stdout and its like. */
static bool open_pipe(struct machine *machine, uint32_t stream)
{
    struct guest *guest = &machine->guest;
    int ends[2];
    if (stream == 2 && guest->job.settings.one_output)
        return (guest->handles[2] = fcntl(guest->handles[1], F_DUPFD_CLOEXEC, 3)) >= 0;
    if (pipe2(ends, O_CLOEXEC) < 0 ||
        fchown(ends[0], guest->job.settings.uid, guest->job.settings.gid) < 0)
        return false;
    guest->handles[stream] = ends[stream > 0];
    if (stream > 0) {
        tunnel_add(&machine->tunnel, stream, LANE_PLAIN, ends[0], -1);
        return true;
    }
    /* SIGIO tells of every read. */
    tunnel_add(&machine->tunnel, stream, LANE_AWAITS_READ, -1, ends[1]);
    return fcntl(ends[1], F_SETOWN, getpid()) == 0 &&
           fcntl(ends[1], F_SETFL, O_NONBLOCK | O_ASYNC) == 0;
}

/* A file as standard input is the file itself where the jail shows it, and otherwise is fed. */
static void take_input_file(struct guest *guest, int shown, off_t offset)
{
    auto_fd file = shown;
    if (file >= 0 && offset >= 0 && lseek(file, offset, SEEK_SET) >= 0 &&
        dup3(file, guest->handles[0], O_CLOEXEC) >= 0)
        guest->input = fd_take(&file);
}

static _Noreturn void become_init(struct machine *machine, const struct start *start)
{
    struct guest *guest = &machine->guest;
    struct error error;
    int input;
    const int keep[] = {guest->channel,    guest->terminal,   guest->cgroup,
                        guest->handles[0], guest->handles[1], guest->handles[2]};
    bool ready = (fd_close_others(keep, COUNT_OF(keep)) && setsid() >= 0 &&
                  (guest->terminal < 0 || ioctl(guest->terminal, TIOCSCTTY, 0) == 0)) ||
                 fail_errno(&error, "the guest cannot start its session");
    if (ready && machine_enter_root(&guest->job, machine->arena, &input, &error)) {
        take_input_file(guest, input, start->input_offset);
        guest_serve(guest, machine->arena);
    }
    channel_send_failure(guest->channel, STATUS_ERROR, &error);
    _exit(0);
}

bool machine_launch(struct machine *machine, const struct start *start, struct error *error)
{
    struct guest *guest = &machine->guest;
    guest_init(guest);
    memcpy(guest->kinds, start->kinds, sizeof guest->kinds);
    if (!refresh(start, error) ||
        !guest_job_parse(&guest->job, machine->job_bytes.data, machine->job_bytes.length,
                         machine->arena, error) ||
        !open_cgroup(guest, error) || !machine_open_network(machine, error) ||
        !channel_open(&machine->channel, &guest->channel, error) ||
        (guest->job.settings.has_terminal && !machine_open_terminal(machine, start, error)))
        return false;
    for (uint32_t stream = 0; stream < 3; stream++)
        if (guest->kinds[stream] == STREAM_PIPE && !open_pipe(machine, stream))
            return fail_errno(error, "the guest cannot make a pipe");
    machine->init = (pid_t)syscall(SYS_clone, CLONE_NEWPID | CLONE_NEWNS | SIGCHLD, 0, 0, 0, 0);
    if (machine->init == 0)
        become_init(machine, start);
    fd_close(&guest->channel);
    for_each_in (handle, guest->handles)
        fd_close(handle);
    return machine->init > 0 || fail_errno(error, "the guest cannot start its init");
}
