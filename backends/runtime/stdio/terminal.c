/* The relay between the two terminals. */
#include "backends/runtime/stdio/terminal.h"

#include "backends/base/clock.h"
#include "backends/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* No event reports a change of modes, or a reader that has begun to wait, so bx polls for them. */
#define LOOK_INTERVAL (20 * MILLISECOND)

enum { MOST_RAW_ENDS = 8 };

static int first_open_for(const bool *is_terminal, const int order[3], int unwanted_mode)
{
    for (int i = 0; i < 3; i++)
        if (is_terminal[order[i]] && (fcntl(order[i], F_GETFL) & O_ACCMODE) != unwanted_mode)
            return order[i];
    return -1;
}

/* In the background, the modes may be those of the shell's line editor. */
static bool in_foreground(const struct terminal *terminal)
{
    pid_t group = tcgetpgrp(terminal->outer);
    return group < 0 || group == getpgrp();
}

bool terminal_open(struct terminal *terminal, const bool *is_terminal, struct error *error)
{
    terminal->outer = first_open_for(is_terminal, (const int[]){0, 1, 2}, -1);
    if (terminal->outer < 0)
        return true;
    if (tcgetattr(terminal->outer, &terminal->initial) < 0 ||
        ioctl(terminal->outer, TIOCGWINSZ, &terminal->size) < 0)
        return fail_errno(error, "cannot read the terminal's modes");
    if (!in_foreground(terminal)) {
        terminal->initial.c_iflag |= ICRNL;
        terminal->initial.c_lflag |= ICANON | ECHO | ISIG;
    }
    terminal->is_stdout = is_terminal[1];
    terminal->keyboard = first_open_for(is_terminal, (const int[]){0, 1, 2}, O_WRONLY);
    terminal->screen.fd = first_open_for(is_terminal, (const int[]){1, 2, 0}, O_RDONLY);
    terminal->screen.may_block = true;
    terminal->screen.error = terminal->screen.fd < 0 ? EBADF : 0;
    return true;
}

bool terminal_start(struct terminal *terminal, int master, int proc, struct error *error)
{
    if (terminal->outer < 0)
        return true;
    if (tcsetattr(master, TCSANOW, &terminal->initial) < 0 ||
        ioctl(master, TIOCSWINSZ, &terminal->size) < 0)
        return fail_errno(error, "cannot make a terminal for the command");
    return terminal_adopt(terminal, master, proc, error);
}

void terminal_adopt_socket(struct terminal *terminal, int socket, int peer)
{
    terminal->master = socket;
    terminal->slave = peer;
    terminal->remote.in_use = true;
    terminal->remote.modes = terminal->initial;
}

bool terminal_adopt(struct terminal *terminal, int master, int proc, struct error *error)
{
    terminal->slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (terminal->slave < 0)
        return fail_errno(error, "cannot open the command's terminal");
    terminal->master = master;
    terminal->proc = proc;
    terminal->remote.modes = terminal->initial;
    return true;
}

void terminal_copy_size(int master)
{
    struct winsize size;
    for (int stream = 0; master >= 0 && stream < 3; stream++)
        if (ioctl(stream, TIOCGWINSZ, &size) == 0 && ioctl(master, TIOCSWINSZ, &size) == 0)
            return;
}

void terminal_command_started(struct terminal *terminal, int guest)
{
    terminal->remote.channel = guest;
    if (terminal->master >= 0)
        terminal->first_group = tcgetpgrp(terminal->master);
}

/* Starts a process that outlives a SIGKILL of bx just long enough to put the modes back. */
static void start_restorer(struct terminal *terminal)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    terminal->restorer_pid = fork();
    if (terminal->restorer_pid == 0) {
        struct termios now;
        char nothing;
        if (setpgid(0, 0) == 0 && fd_close_others(ends, 1) && read(ends[0], &nothing, 1) == 0 &&
            tcgetattr(terminal->outer, &now) == 0 && terminal_same_modes(&now, &terminal->raw))
            tcsetattr(terminal->outer, TCSANOW, &terminal->saved);
        _exit(0);
    }
    close(ends[0]);
    terminal->restorer = ends[1];
}

static void go_raw(struct terminal *terminal)
{
    if (tcgetattr(terminal->outer, &terminal->saved) < 0)
        return;
    terminal->raw = terminal->saved;
    cfmakeraw(&terminal->raw);
    /* In a pipeline, other programs print to this terminal too. */
    if (!terminal->is_stdout)
        terminal->raw.c_oflag = terminal->saved.c_oflag;
    start_restorer(terminal);
    terminal->is_raw = terminal->was_raw = true;
    tcsetattr(terminal->outer, TCSANOW, &terminal->raw);
}

void terminal_restore(struct terminal *terminal)
{
    struct termios now;
    /* If they are no longer bx's raw modes, another program has set its own since. */
    if (terminal->is_raw && tcgetattr(terminal->outer, &now) == 0 &&
        terminal_same_modes(&now, &terminal->raw))
        tcsetattr(terminal->outer, TCSANOW, &terminal->saved);
    terminal->is_raw = false;
    fd_close(&terminal->restorer);
    if (terminal->restorer_pid > 0)
        waitpid(terminal->restorer_pid, NULL, 0);
    terminal->restorer_pid = 0;
}

static void pass_keys(struct terminal *terminal)
{
    ssize_t written =
        terminal->key_count ? write(terminal->master, terminal->keys, terminal->key_count) : 0;
    if (written <= 0)
        return;
    terminal->key_count -= (size_t)written;
    memmove(terminal->keys, terminal->keys + written, terminal->key_count);
}

/* The caller's terminal has shown this line as it was typed, and the command's will echo it again.
 */
static void expect_echo(struct terminal *terminal, const char *line, size_t length,
                        const struct termios *inner)
{
    bool returns = (inner->c_oflag & (OPOST | ONLCR)) == (OPOST | ONLCR);
    terminal->echo_start = terminal->echo_end = 0;
    for (size_t i = 0; i < length && (inner->c_lflag & ECHO); i++) {
        if (line[i] == '\n' && returns)
            terminal->echo[terminal->echo_end++] = '\r';
        terminal->echo[terminal->echo_end++] = line[i];
    }
}

/* The first Ctrl-D is sent unasked, for a program that is never seen waiting. */
static void hang_up(struct terminal *terminal)
{
    terminal->keyboard = -1;
    terminal->hung_up = true;
    terminal->keys[terminal->key_count++] = (char)terminal->initial.c_cc[VEOF];
}

static void read_keys(struct terminal *terminal)
{
    struct termios outer;
    struct termios inner;
    char *keys = terminal->keys;
    if (tcgetattr(terminal->keyboard, &outer) < 0 || !terminal_inner_modes(terminal, &inner)) {
        hang_up(terminal);
        return;
    }
    /* Readability is checked again just before the read, since another reader may have taken the
     * input. */
    ssize_t got =
        fd_is_readable(terminal->keyboard) ? read(terminal->keyboard, keys, TERMINAL_LINE) : -1;
    if (got < 0)
        return;
    terminal->key_count = (size_t)got;
    terminal->typed_anything = true;
    if (outer.c_lflag & ECHO)
        expect_echo(terminal, keys, (size_t)got, &inner);
    /* A line without its newline was ended by Ctrl-D. */
    if ((outer.c_lflag & ICANON) && (got == 0 || keys[got - 1] != '\n'))
        keys[terminal->key_count++] = (char)inner.c_cc[VEOF];
    if (terminal->is_raw) {
        terminal->typed_interrupt |= memchr(keys, inner.c_cc[VINTR], (size_t)got) != NULL;
        terminal->typed_suspend |= memchr(keys, inner.c_cc[VSUSP], (size_t)got) != NULL;
    }
    pass_keys(terminal);
}

static void follow_modes(struct terminal *terminal)
{
    struct termios inner = {0};
    /* If a shell has put another job in the foreground, Ctrl-C and Ctrl-Z must reach only that job.
     * Its line editor may have been too brief to see, or it may have none. A shell that has read
     * nothing runs a script, and what is typed ahead is not for it. */
    bool interactive = terminal->wants_raw || terminal->typed_anything;
    if (terminal_inner_modes(terminal, &inner))
        terminal->wants_raw = !terminal_same_modes(&inner, &terminal->initial) ||
                              (interactive && terminal_has_other_job(terminal));
    if (terminal->is_raw && !terminal->wants_raw && !fd_is_readable(terminal->keyboard))
        terminal_restore(terminal);
    if (!terminal->wants_raw || terminal->is_raw || terminal->keyboard < 0 ||
        !in_foreground(terminal))
        return;
    /* Finished lines go first: a Ctrl-D among them would not survive the change. */
    for (int line = 0; line < 64 && terminal->key_count == 0 && terminal->keyboard >= 0 &&
                       fd_is_readable(terminal->keyboard);
         line++)
        read_keys(terminal);
    go_raw(terminal);
}

static void offer_line(struct terminal *terminal)
{
    int queued = 0;
    ioctl(terminal->keyboard, FIONREAD, &queued);
    /* A program that only polls its input without blocking is never seen waiting. So an Enter on an
     * empty line is always passed on, with whatever was typed before it. */
    bool empty_line = queued == terminal->queued + 1 && (terminal->initial.c_lflag & ICANON);
    bool wanted = empty_line || terminal_wants_input(terminal);
    terminal->next_look = clock_now() + (wanted ? MILLISECOND : LOOK_INTERVAL);
    if (wanted) {
        read_keys(terminal);
        ioctl(terminal->keyboard, FIONREAD, &queued);
    }
    terminal->queued = queued;
}

/* Each read of a terminal that has hung up finds its end, which matters if no SIGHUP has ended the
 * command. A Ctrl-D must wait for its reader, since it would not survive a change of modes. In raw
 * mode it is an ordinary key, so only a few are sent: enough for shells within shells. */
static void offer_end(struct terminal *terminal)
{
    struct termios inner;
    terminal->next_look = clock_now() + LOOK_INTERVAL;
    if (!terminal_inner_modes(terminal, &inner))
        return;
    const bool raw = !(inner.c_lflag & ICANON);
    if ((raw && terminal->raw_ends >= MOST_RAW_ENDS) || !terminal_wants_input(terminal))
        return;
    terminal->raw_ends += raw;
    terminal->keys[terminal->key_count++] = (char)inner.c_cc[VEOF];
}

static size_t drop_echo(struct terminal *terminal, char *bytes, size_t length)
{
    size_t matched = 0;
    while (matched < length && terminal->echo_start < terminal->echo_end &&
           bytes[matched] == terminal->echo[terminal->echo_start]) {
        matched++;
        terminal->echo_start++;
    }
    if (matched < length && terminal->echo_start < terminal->echo_end) {
        terminal->echo_start = terminal->echo_end;
        return length;
    }
    memmove(bytes, bytes + matched, length - matched);
    return length - matched;
}

/* The command's terminal has put a return before each newline, and the caller's would add another.
 */
static size_t drop_returns(const struct terminal *terminal, char *bytes, size_t length)
{
    struct termios outer;
    if (tcgetattr(terminal->outer, &outer) < 0 ||
        (outer.c_oflag & (OPOST | ONLCR)) != (OPOST | ONLCR))
        return length;
    size_t kept = 0;
    for (size_t i = 0; i < length; i++)
        if (bytes[i] != '\r' || i + 1 == length || bytes[i + 1] != '\n')
            bytes[kept++] = bytes[i];
    return kept;
}

/* Returns whether there was anything to show. */
static bool show_output(struct terminal *terminal, bool running)
{
    char *space = timed_writer_space(&terminal->screen, terminal->arena);
    ssize_t got = read(terminal->master, space, TIMED_WRITER_SIZE - 1);
    if (got <= 0)
        return false;
    /* Keep a return together with its newline. */
    if (space[got - 1] == '\r' && read(terminal->master, space + got, 1) == 1)
        got++;
    /* Echo must be off before a password prompt appears. */
    if (running)
        follow_modes(terminal);
    timed_writer_put(&terminal->screen,
                     drop_returns(terminal, space, drop_echo(terminal, space, (size_t)got)));
    return true;
}

int64_t terminal_prepare(const struct terminal *terminal, struct pollfd *waits)
{
    waits[0] = waits[1] = waits[2] = (struct pollfd){-1, 0, 0};
    if (terminal->master < 0)
        return NEVER;
    int64_t now = clock_now();
    bool showing = !timed_writer_is_empty(&terminal->screen);
    bool resting = !terminal->is_raw && now < terminal->next_look;
    waits[0] = (struct pollfd){
        terminal->master, (short)((showing ? 0 : POLLIN) | (terminal->key_count ? POLLOUT : 0)), 0};
    if (showing)
        waits[1] = (struct pollfd){terminal->screen.fd, POLLOUT, 0};
    if (!resting && terminal->key_count == 0)
        waits[2] = (struct pollfd){terminal->keyboard, POLLIN, 0};
    return resting ? terminal->next_look : now + LOOK_INTERVAL;
}

void terminal_relay(struct terminal *terminal, const struct pollfd *waits)
{
    if (terminal->master < 0)
        return;
    if (waits[1].revents)
        timed_writer_flush(&terminal->screen);
    if (waits[0].revents & POLLIN)
        show_output(terminal, true);
    else
        follow_modes(terminal);
    if (terminal->hung_up && terminal->key_count == 0 && clock_now() >= terminal->next_look)
        offer_end(terminal);
    pass_keys(terminal);
    if (!waits[2].revents || terminal->key_count > 0 || terminal->keyboard < 0)
        return;
    if (waits[2].revents & (POLLHUP | POLLERR | POLLNVAL)) {
        hang_up(terminal);
    } else if (!in_foreground(terminal)) {
        terminal_restore(terminal);
        terminal->next_look = clock_now() + LOOK_INTERVAL;
    } else if (terminal->is_raw) {
        read_keys(terminal);
    } else {
        offer_line(terminal);
    }
}

bool terminal_drain(struct terminal *terminal)
{
    terminal->keyboard = -1;
    terminal->key_count = 0;
    while (terminal->master >= 0 && timed_writer_is_empty(&terminal->screen) &&
           show_output(terminal, false))
        continue;
    return timed_writer_is_empty(&terminal->screen);
}

void terminal_resize(struct terminal *terminal)
{
    /* The last call fails on a socket. */
    if (terminal->master >= 0 && ioctl(terminal->outer, TIOCGWINSZ, &terminal->size) == 0 &&
        ioctl(terminal->master, TIOCSWINSZ, &terminal->size) < 0)
        channel_offer(terminal->remote.channel,
                      &(struct message){.type = ORDER_RESIZE, .size = terminal->size});
}

bool terminal_signal(struct terminal *terminal, int signal_number)
{
    return terminal->master >= 0 && ioctl(terminal->master, TIOCSIG, signal_number) == 0;
}

void terminal_close(struct terminal *terminal)
{
    terminal_restore(terminal);
    timed_writer_close(&terminal->screen);
    fd_close(&terminal->slave);
    terminal->master = -1;
}
