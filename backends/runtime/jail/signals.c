/* Passes the signals that bx gets on to the command, and stops and continues along with it. */
#include "backends/runtime/jail/supervisor.h"

#include "backends/base/fd.h"

#include <sys/signalfd.h>
#include <unistd.h>

bool signals_open(struct supervisor *supervisor, struct error *error)
{
    /* An ignored SIGCHLD is inherited, and would have the kernel discard wait statuses. */
    struct sigaction usual = {.sa_handler = SIG_DFL};
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, TIMED_WRITER_SIGNAL);
    if (sigaction(SIGCHLD, &usual, NULL) < 0 ||
        sigprocmask(SIG_SETMASK, &all, &supervisor->caller_mask) < 0 ||
        (supervisor->signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC)) < 0)
        return fail_errno(error, "cannot take over signals");
    return true;
}

void signals_close(struct supervisor *supervisor)
{
    struct signalfd_siginfo waiting[8];
    while (supervisor->signals >= 0 &&
           read(supervisor->signals, waiting, sizeof waiting) == sizeof waiting)
        continue;
    fd_close(&supervisor->signals);
    sigprocmask(SIG_SETMASK, &supervisor->caller_mask, NULL);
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

static void forward(struct supervisor *supervisor, const struct signalfd_siginfo *caught)
{
    struct terminal *terminal = &supervisor->streams->terminal;
    int number = (int)caught->ssi_signo;
    bool from_terminal = caught->ssi_code == SI_KERNEL;
    switch (number) {
    case SIGINT:
    case SIGQUIT:
    case SIGTSTP:
        /* The keyboard's signals go to a whole job, whoever sends them. */
        supervisor->interrupted |= number == SIGINT && from_terminal;
        supervisor->suspending |= number == SIGTSTP;
        if (!from_terminal || !terminal_signal(terminal, number))
            supervisor_order(supervisor, ORDER_SIGNAL_GROUP, number);
        break;
    case SIGWINCH:
    case SIGCONT:
        terminal_resize(terminal);
        if (number == SIGCONT || terminal->master < 0)
            supervisor_order(supervisor, ORDER_SIGNAL_GROUP, number);
        break;
    default:
        supervisor_order(supervisor,
                         number == SIGHUP && from_terminal ? ORDER_SIGNAL_GROUP : ORDER_SIGNAL,
                         number);
    }
}

void signals_handle(struct supervisor *supervisor, struct result *result)
{
    struct signalfd_siginfo caught;
    if (read(supervisor->signals, &caught, sizeof caught) != sizeof caught)
        return;
    int number = (int)caught.ssi_signo;
    /* These are about bx's own children, pipes and files. */
    if (number == SIGCHLD || (number == SIGIO && caught.ssi_code > 0) ||
        (caught.ssi_code == SI_USER && (pid_t)caught.ssi_pid == getpid()))
        return;
    result->forwarded_signal = true;
    if (supervisor->phase == PHASE_RUNNING) {
        forward(supervisor, &caught);
    } else if (asks_to_end(number) && supervisor->phase != PHASE_HALTING) {
        result->status = STATUS_SIGNALED;
        result->signal = number;
        result->interrupt =
            number == SIGINT && caught.ssi_code == SI_KERNEL ? INTERRUPT_SELF : INTERRUPT_NOBODY;
        supervisor->phase = PHASE_DONE;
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

void signals_command_stopped(struct supervisor *supervisor, int signal_number)
{
    struct terminal *terminal = &supervisor->streams->terminal;
    /* A stopped bx watches nothing, so it follows only a stop that the user asked for, or that of
     * an interactive program, whose user is there to see it. */
    bool interactive = terminal->was_raw && (terminal->typed_suspend || signal_number != SIGSTOP ||
                                             !supervisor->limits->watch_cpu);
    if (!supervisor->suspending && !interactive)
        return;
    supervisor_order(supervisor, ORDER_SIGNAL_ALL, SIGSTOP);
    int keyboard = terminal->keyboard;
    terminal_drain(terminal);
    terminal->keyboard = keyboard;
    terminal_restore(terminal);
    /* In raw mode the rest of the caller's job has not seen the Ctrl-Z. */
    stop_self(interactive && terminal->typed_suspend);
    supervisor->suspending = terminal->typed_suspend = terminal->was_raw = false;
    terminal_resize(terminal);
    supervisor_order(supervisor, ORDER_SIGNAL_ALL, SIGCONT);
    supervisor_order(supervisor, ORDER_SIGNAL_GROUP, SIGCONT);
}
