/* Calls the supervisor, takes the job and the streams, starts the command, and reaps. */
#include "backends/backend.h"
#include "backends/base/fd.h"
#include "backends/guest/guest.h"
#include "backends/jail/engine.h"
#include "backends/jail/identity.h"
#include "backends/jail/reaper.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static bool call_supervisor(struct guest *guest)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = GUEST_SOCKET};
    guest->channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    return guest->channel >= 0 &&
           connect(guest->channel, (struct sockaddr *)&address, sizeof address) == 0;
}

static bool take_job(struct guest *guest, struct reaper *reaper, struct error *error)
{
    struct message order;
    channel_no_handles(guest->handles);
    if (channel_receive(guest->channel, &order, guest->handles) <= 0)
        return fail(error, "the guest did not get its job");
    auto_fd file = fd_take(&guest->handles[HANDLE_GUEST_JOB]);
    if (!guest_job_read(&guest->job, file, reaper->arena, error))
        return false;
    for (unsigned stream = 0; stream < 3; stream++)
        guest->kinds[stream] = (enum stream_kind)(order.count >> (CHAR_BIT * stream) & UCHAR_MAX);
    if (order.input_offset >= 0 &&
        (lseek(guest->handles[0], order.input_offset, SEEK_SET) < 0 ||
         (reaper->input = fcntl(guest->handles[0], F_DUPFD_CLOEXEC, 3)) < 0))
        return fail_errno(error, "the guest cannot seek in its input");
    guest->terminal = reaper->terminal =
        guest->job.settings.has_terminal ? fcntl(0, F_DUPFD_CLOEXEC, 3) : -1;
    return true;
}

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

static bool step_aside(struct error *error)
{
    if (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 ||
        setresgid(GUEST_INIT_ID, GUEST_INIT_ID, GUEST_INIT_ID) < 0 ||
        setresuid(GUEST_INIT_ID, GUEST_INIT_ID, GUEST_INIT_ID) < 0)
        return fail_errno(error, "the guest's init cannot change its user");
    return identity_drop_privileges(KEEP_FOR_GUEST_INIT, error);
}

static bool start(struct guest *guest, struct reaper *reaper, struct error *error)
{
    sigset_t all;
    int gate[2];
    sigfillset(&all);
    if (!take_job(guest, reaper, error) || !close_up_dev(guest, error) ||
        !relays_open(guest, error))
        return false;
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || pipe2(gate, O_CLOEXEC) < 0 ||
        (reaper->command = fork()) < 0)
        return fail_errno(error, "the guest cannot start the command");
    if (reaper->command == 0) {
        close(gate[1]);
        guest_become_command(guest, gate[0]);
    }
    for_each_in (handle, guest->handles)
        fd_close(handle);
    close(gate[0]);
    if (!step_aside(error) || !relays_start(guest, error))
        return false;
    /* These are the engine's log, which the command could otherwise write to through /proc. */
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    channel_send(guest->channel, &(struct message){.type = REPORT_READY});
    close(gate[1]);
    return true;
}

int guest_main(struct arena *arena)
{
    struct guest guest = {.terminal = -1};
    struct reaper reaper = {.arena = arena, .listener.fd = -1, .terminal = -1, .input = -1};
    struct error error;
    if (getpid() != 1 || !call_supervisor(&guest)) {
        perror("bx: the guest's init cannot reach its supervisor");
        return EXIT_BX_ERROR;
    }
    reaper.channel = guest.channel;
    struct message finished;
    if (!start(&guest, &reaper, &error)) {
        channel_send_failure(guest.channel, STATUS_ERROR, &error);
    } else if (reaper_run(&reaper, &finished)) {
        relays_finish(&guest);
        channel_send(guest.channel, &finished);
    }
    _exit(0);
}
