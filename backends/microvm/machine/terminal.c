/* The command's terminal is the guest's. The supervisor cannot see into it, so it is told what it
 * would look for. */
#include "backends/base/fd.h"
#include "backends/microvm/machine/machine.h"
#include "backends/runtime/stdio/tty_reader.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

bool machine_open_terminal(struct machine *machine, const struct start *start, struct error *error)
{
    struct guest *guest = &machine->guest;
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    int unlock = 0;
    if ((machine->master = open(STAGED_DEV "/pts/ptmx", flags)) < 0 ||
        ioctl(machine->master, TIOCSPTLCK, &unlock) < 0 ||
        (guest->terminal = ioctl(machine->master, TIOCGPTPEER, flags)) < 0 ||
        (machine->slave = ioctl(machine->master, TIOCGPTPEER, flags | O_NONBLOCK)) < 0 ||
        fchown(machine->slave, guest->job.settings.uid, guest->job.settings.gid) < 0 ||
        tcsetattr(machine->slave, TCSANOW, &start->modes) < 0 ||
        ioctl(machine->slave, TIOCSWINSZ, &start->size) < 0)
        return fail_errno(error, "the guest cannot make a terminal");
    tunnel_add_socket(&machine->tunnel, LANE_TERMINAL, fcntl(machine->master, F_DUPFD_CLOEXEC, 3));
    return true;
}

static bool wants_input(struct machine *machine)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/%d/root/proc", machine->init);
    auto_fd proc = open(path, O_PATH | O_CLOEXEC);
    return proc >= 0 && tty_reader_is_waiting(&machine->reader, machine->slave, proc);
}

void machine_show_terminal(struct machine *machine, bool asked)
{
    struct message state = {.type = REPORT_TERMINAL};
    if (machine->slave < 0 || tcgetattr(machine->slave, &state.modes) < 0)
        return;
    if (machine->first_group > 0 && tcgetpgrp(machine->master) != machine->first_group)
        state.number = TERMINAL_OTHER_JOB;
    if (!asked && state.number == machine->shown.number &&
        terminal_same_modes(&state.modes, &machine->shown.modes))
        return;
    machine->shown = state;
    if (asked)
        state.number |= TERMINAL_ANSWER | (wants_input(machine) ? TERMINAL_WANTS_INPUT : 0);
    machine_report(machine, &state);
}
