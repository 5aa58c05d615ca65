/* Reads the state of the command's terminal, or uses what a virtual machine reports of it. A guest
 * that lies gains nothing that its command could not have had by changing modes or by reading. */
#include "backends/base/fd.h"
#include "backends/runtime/stdio/terminal.h"
#include "backends/runtime/stdio/tty_reader.h"

#include <unistd.h>

#define ANSWER_LIFE (200 * MILLISECOND)

bool terminal_same_modes(const struct termios *a, const struct termios *b)
{
    return a->c_iflag == b->c_iflag && a->c_oflag == b->c_oflag && a->c_lflag == b->c_lflag &&
           memcmp(a->c_cc, b->c_cc, sizeof a->c_cc) == 0;
}

bool terminal_inner_modes(const struct terminal *terminal, struct termios *modes)
{
    *modes = terminal->remote.modes;
    return terminal->remote.in_use || tcgetattr(terminal->slave, modes) == 0;
}

bool terminal_has_other_job(const struct terminal *terminal)
{
    if (terminal->remote.in_use || terminal->remote.other_job)
        return terminal->remote.other_job;
    /* The session's leader takes the terminal when the command has ended. */
    pid_t foreground = tcgetpgrp(terminal->master);
    return foreground > 0 && foreground != terminal->first_group &&
           foreground != tcgetsid(terminal->master);
}

bool terminal_wants_input(struct terminal *terminal)
{
    if (!terminal->remote.in_use)
        return tty_reader_is_waiting(&terminal->reader, terminal->slave, terminal->proc);
    if (clock_now() < terminal->remote.wanted_until) {
        terminal->remote.wanted_until = 0;
        return true;
    }
    /* The guest is asked only after the last line has reached it, or its answer would be stale. */
    if (!terminal->remote.asked && terminal->remote.channel >= 0 &&
        !fd_is_readable(terminal->slave)) {
        channel_offer(terminal->remote.channel, &(struct message){.type = ORDER_SHOW_TERMINAL});
        terminal->remote.asked = true;
    }
    return false;
}

void terminal_take_report(struct terminal *terminal, const struct message *report)
{
    terminal->remote.modes = report->modes;
    terminal->remote.other_job = report->number & TERMINAL_OTHER_JOB;
    if (report->number & TERMINAL_ANSWER)
        terminal->remote.asked = false;
    if (report->number & TERMINAL_WANTS_INPUT) {
        terminal->remote.wanted_until = clock_now() + ANSWER_LIFE;
        terminal->next_look = 0;
    }
}
