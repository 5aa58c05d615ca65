/* The command's terminal is the guest's. The supervisor cannot see into it, so it is told what it
 * would look for. */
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
    struct machine_command *current = &machine->current;
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    int unlock = 0;
    if ((current->master = open(STAGING_DEV "/pts/ptmx", flags)) < 0 ||
        ioctl(current->master, TIOCSPTLCK, &unlock) < 0 ||
        (*inner = ioctl(current->master, TIOCGPTPEER, flags)) < 0 ||
        (current->slave = ioctl(current->master, TIOCGPTPEER, flags | O_NONBLOCK)) < 0 ||
        fchown(current->slave, settings->uid, settings->gid) < 0 ||
        tcsetattr(current->slave, TCSANOW, &order->modes) < 0 ||
        ioctl(current->slave, TIOCSWINSZ, &order->size) < 0)
        return fail_errno(error, "the guest cannot make a terminal");
    tunnel_add_socket(&machine->tunnel, TERMINAL_STREAM,
                      fcntl(current->master, F_DUPFD_CLOEXEC, 3));
    return true;
}

static bool wants_input(struct machine *machine)
{
    struct machine_command *current = &machine->current;
    char path[40];
    snprintf(path, sizeof path, "/proc/%d/root/proc", machine->init);
    auto_fd proc = open(path, O_PATH | O_CLOEXEC);
    return proc >= 0 && tty_reader_is_waiting(&current->reader, current->slave, proc);
}

void machine_report_terminal(struct machine *machine, bool asked)
{
    struct machine_command *current = &machine->current;
    struct message state = {.type = REPORT_TERMINAL};
    if (current->slave < 0 || tcgetattr(current->slave, &state.modes) < 0)
        return;
    if (current->first_group > 0 && tcgetpgrp(current->master) != current->first_group)
        state.number = TERMINAL_OTHER_JOB;
    if (!asked && state.number == current->shown.number &&
        terminal_same_modes(&state.modes, &current->shown.modes))
        return;
    current->shown = state;
    if (asked)
        state.number |= TERMINAL_ANSWER | (wants_input(machine) ? TERMINAL_WANTS_INPUT : 0);
    machine_report(machine, &state);
}
