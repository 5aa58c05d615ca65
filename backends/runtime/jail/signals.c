/* Passes the signals that bx gets on to the command, and stops and continues along with it. */
#include "backends/base/fd.h"
#include "backends/runtime/jail/internal.h"

#include <sys/signalfd.h>
#include <unistd.h>

bool signals_open(struct jail *jail, struct error *error)
{
    /* If bx had inherited an ignored SIGCHLD, the kernel would discard wait statuses. */
    struct sigaction usual = {.sa_handler = SIG_DFL};
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, TIMED_WRITER_SIGNAL);
    if (sigaction(SIGCHLD, &usual, NULL) < 0 ||
        (jail->signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC)) < 0 ||
        sigprocmask(SIG_SETMASK, &all, &jail->caller_mask) < 0)
        return fail_errno(error, "cannot take over signals");
    return true;
}

void signals_release(struct jail *jail)
{
    if (jail->signals < 0)
        return;
    fd_close(&jail->signals);
    sigprocmask(SIG_SETMASK, &jail->caller_mask, NULL);
}

void signals_close(struct jail *jail)
{
    struct signalfd_siginfo pending[8];
    while (jail->signals >= 0 && read(jail->signals, pending, sizeof pending) == sizeof pending)
        continue;
    signals_release(jail);
}

static bool is_ignored(int signal_number)
{
    struct sigaction action;
    return sigaction(signal_number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static bool asks_to_end(int number)
{
    return (number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM) &&
           !is_ignored(number);
}

static void forward(struct jail *jail, const struct signalfd_siginfo *caught)
{
    struct terminal *terminal = &jail->current.streams.terminal;
    int number = (int)caught->ssi_signo;
    bool from_terminal = caught->ssi_code == SI_KERNEL;
    switch (number) {
    case SIGINT:
    case SIGQUIT:
    case SIGTSTP:
        /* The keyboard's signals go to a whole job, whoever sends them. */
        jail->current.interrupted |= number == SIGINT && from_terminal;
        jail->current.suspending |= number == SIGTSTP;
        if (!from_terminal || !terminal_signal(terminal, number))
            jail_order(jail, ORDER_SIGNAL_GROUP, number);
        break;
    case SIGWINCH:
    case SIGCONT:
        terminal_resize(terminal);
        if (number == SIGCONT || terminal->master < 0)
            jail_order(jail, ORDER_SIGNAL_GROUP, number);
        break;
    default:
        jail_order(jail, number == SIGHUP && from_terminal ? ORDER_SIGNAL_GROUP : ORDER_SIGNAL,
                   number);
    }
}

void signals_handle(struct jail *jail, struct result *result)
{
    struct signalfd_siginfo caught;
    if (read(jail->signals, &caught, sizeof caught) != sizeof caught)
        return;
    int number = (int)caught.ssi_signo;
    /* The read that this signal tells of may have come after the input was last looked at. */
    if (number == SIGIO)
        input_note_read(&jail->current.streams.input);
    /* These are about bx's own children, pipes and files. */
    if (number == SIGCHLD || (number == SIGIO && caught.ssi_code > 0) ||
        (caught.ssi_code == SI_USER && (pid_t)caught.ssi_pid == getpid()))
        return;
    result->forwarded_signal = true;
    if (jail->current.phase == PHASE_RUNNING) {
        forward(jail, &caught);
    } else if (asks_to_end(number) && jail->current.phase != PHASE_HALTING) {
        result->status = STATUS_SIGNALED;
        result->signal = number;
        result->interrupt =
            number == SIGINT && caught.ssi_code == SI_KERNEL ? INTERRUPT_SELF : INTERRUPT_NOBODY;
        jail->current.phase = PHASE_NONE;
        jail->ended = true;
    }
}

/* Returns once bx has been continued, or at once where the kernel lets no job stop. */
static void stop_self(bool whole_group)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    if (kill(whole_group ? 0 : getpid(), SIGTSTP) == 0 &&
        sigprocmask(SIG_UNBLOCK, &stop, NULL) == 0)
        sigprocmask(SIG_BLOCK, &stop, NULL);
}

void signals_command_stopped(struct jail *jail, int signal_number)
{
    struct terminal *terminal = &jail->current.streams.terminal;
    /* A stopped bx enforces no limit. So it stops too only if the user has asked for that, or if
     * the program is interactive, and so has a user who sees it. */
    bool interactive = terminal->was_raw && (terminal->typed_suspend || signal_number != SIGSTOP ||
                                             !jail->limits.watch_cpu);
    if (!jail->current.suspending && !interactive)
        return;
    jail_order(jail, ORDER_SIGNAL_ALL, SIGSTOP);
    int keyboard = terminal->keyboard;
    terminal_drain(terminal);
    terminal->keyboard = keyboard;
    terminal_restore(terminal);
    /* In raw mode the rest of the caller's job has not seen the Ctrl-Z. */
    stop_self(interactive && terminal->typed_suspend);
    jail->current.suspending = terminal->typed_suspend = terminal->was_raw = false;
    terminal_resize(terminal);
    jail_order(jail, ORDER_SIGNAL_ALL, SIGCONT);
    jail_order(jail, ORDER_SIGNAL_GROUP, SIGCONT);
}
