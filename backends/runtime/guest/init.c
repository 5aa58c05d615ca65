/* Starts the command, and reaps. */
#include "backends/base/fd.h"
#include "backends/base/processes.h"
#include "backends/runtime/guest/guest.h"
#include "backends/runtime/identity.h"
#include "backends/runtime/jail/reaper.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

static bool step_aside(const struct guest *guest, struct error *error)
{
    uid_t id = guest->cgroup >= 0 && guest->job.settings.uid == GUEST_INIT_ID ? 2 : GUEST_INIT_ID;
    if (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 || setresgid(id, id, id) < 0 ||
        setresuid(id, id, id) < 0)
        return fail_errno(error, "the guest's init cannot change its user");
    return identity_drop_privileges(KEEP_FOR_GUEST_INIT, error);
}

/* Either way, the command then waits for the gate to be closed. */
static bool set_command_going(struct guest *guest, struct reaper *reaper, struct error *error)
{
    sigset_t all;
    int gate[2];
    sigfillset(&all);
    if (guest->late) {
        reaper->command = guest->standby;
        return channel_send_handles(guest->gate, &guest->start, guest->handles) ||
               fail_errno(error, "the guest cannot start the command");
    }
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || pipe2(gate, O_CLOEXEC) < 0 ||
        (reaper->command = process_fork_into(guest->cgroup)) < 0)
        return fail_errno(error, "the guest cannot start the command");
    if (reaper->command == 0) {
        close(gate[1]);
        guest_become_command(guest, gate[0]);
    }
    close(gate[0]);
    guest->gate = gate[1];
    return true;
}

static bool start(struct guest *guest, struct reaper *reaper, struct error *error)
{
    if (!relays_open(guest, error) || !set_command_going(guest, reaper, error))
        return false;
    /* The command does this too. Here, it is done by the time that the supervisor hears of it. */
    if (guest->cgroup >= 0 && guest->terminal >= 0 &&
        setpgid(reaper->command, reaper->command) == 0)
        tcsetpgrp(guest->terminal, reaper->command);
    for_each_in (handle, guest->handles)
        fd_close(handle);
    if (!guest_enter_late_root(guest, error) || !step_aside(guest, error) ||
        !relays_start(guest, error))
        return false;
    /* These are the engine's log, which the command could otherwise write to through /proc. */
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    channel_send(guest->channel, &(struct message){.type = REPORT_READY});
    fd_close(&guest->gate);
    return true;
}

_Noreturn void guest_serve(struct guest *guest, struct arena *arena)
{
    struct reaper reaper = {.arena = arena,
                            .channel = guest->channel,
                            .notifier.fd = -1,
                            .terminal = guest->terminal,
                            .input = guest->input};
    struct error error;
    struct message finished;
    if (!start(guest, &reaper, &error)) {
        channel_send_failure(guest->channel, STATUS_ERROR, &error);
    } else if (reaper_run(&reaper, &finished)) {
        relays_finish(guest);
        channel_send(guest->channel, &finished);
    }
    _exit(0);
}
