/* A guest's terminal. The supervisor cannot see into it, so it is told what it would look for. */
#include "backends/runtime/stdio/terminal.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/init/internal.h"

#include <fcntl.h>
#include <unistd.h>

/* Where /proc does not show what a process waits for, the answer is yes. */
static bool wants_input(struct served *served)
{
    auto_fd proc = open("/proc", O_PATH | O_CLOEXEC);
    return path_exists("/proc/self/syscall")
               ? tty_reader_is_waiting(&served->reader, served->slave, proc)
               : !fd_is_readable(served->slave);
}

void terminal_report_state(const struct server *server, struct served *served, bool asked)
{
    struct message state = {.type = REPORT_TERMINAL};
    bool in_guest = served->master >= 0 || (served->order.number & EXEC_JAIL_TERMINAL);
    if (!in_guest || tcgetattr(served->slave, &state.modes) < 0)
        return;
    pid_t foreground = terminal_foreground(served);
    if (foreground > 1 && foreground != served->command && foreground != served->child)
        state.number = TERMINAL_OTHER_JOB;
    if (!asked && state.number == served->shown.number &&
        terminal_same_modes(&state.modes, &served->shown.modes))
        return;
    served->shown = state;
    if (asked)
        state.number |= TERMINAL_ANSWER | (wants_input(served) ? TERMINAL_WANTS_INPUT : 0);
    served_report(server, served, &state, NULL);
}

pid_t terminal_foreground(const struct served *served)
{
    return tcgetpgrp(served->order.number & EXEC_JAIL_TERMINAL ? served->slave : served->master);
}

/* gVisor raises no SIGWINCH by itself, and a second one does no harm. */
void terminal_set_size(const struct served *served, const struct winsize *size)
{
    pid_t foreground = terminal_foreground(served);
    if (ioctl(served->master, TIOCSWINSZ, size) == 0)
        kill(foreground > 1 ? -foreground : -served->command, SIGWINCH);
}
