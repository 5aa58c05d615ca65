/* The terminal of a sandbox's only command. It is the guest's, so the supervisor cannot see into
 * it, and is told what it would look for. */
#include "backends/base/fd.h"
#include "backends/microvm/machine/machine.h"
#include "backends/runtime/stdio/tty_reader.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

bool machine_open_terminal(struct machine *machine, const struct message *order, int *inner,
                           struct error *error)
{
    const struct guest_settings *settings = &machine->guest.config.settings;
    struct machine_terminal *terminal = &machine->terminal;
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    int unlock = 0;
    if ((terminal->master = open(STAGING_DEV "/pts/ptmx", flags)) < 0 ||
        ioctl(terminal->master, TIOCSPTLCK, &unlock) < 0 ||
        (*inner = ioctl(terminal->master, TIOCGPTPEER, flags)) < 0 ||
        (terminal->slave = ioctl(terminal->master, TIOCGPTPEER, flags | O_NONBLOCK)) < 0 ||
        fchown(terminal->slave, settings->uid, settings->gid) < 0 ||
        tcsetattr(terminal->slave, TCSANOW, &order->modes) < 0 ||
        ioctl(terminal->slave, TIOCSWINSZ, &order->size) < 0)
        return fail_errno(error, "the guest cannot make a terminal");
    tunnel_add_duplex(&machine->tunnel, tunnel_id(order->command, TERMINAL_STREAM), TUNNEL_PLAIN,
                      fcntl(terminal->master, F_DUPFD_CLOEXEC, 3));
    return true;
}

static bool wants_input(struct machine *machine)
{
    struct machine_terminal *terminal = &machine->terminal;
    char path[40];
    snprintf(path, sizeof path, "/proc/%d/root/proc", machine->init);
    auto_fd proc = open(path, O_PATH | O_CLOEXEC);
    return proc >= 0 && tty_reader_is_waiting(&terminal->reader, terminal->slave, proc);
}

void machine_report_terminal(struct machine *machine, bool asked)
{
    struct machine_terminal *terminal = &machine->terminal;
    struct message state = {.type = REPORT_TERMINAL};
    if (terminal->slave < 0 || tcgetattr(terminal->slave, &state.modes) < 0)
        return;
    /* There is none once the session has ended. */
    pid_t foreground = tcgetpgrp(terminal->master);
    if (terminal->first_group > 0 && foreground > 0 && foreground != terminal->first_group)
        state.number = TERMINAL_OTHER_JOB;
    if (!asked && state.number == terminal->shown.number &&
        terminal_same_modes(&state.modes, &terminal->shown.modes))
        return;
    terminal->shown = state;
    if (asked)
        state.number |= TERMINAL_ANSWER | (wants_input(machine) ? TERMINAL_WANTS_INPUT : 0);
    machine_report(machine, &state);
}
