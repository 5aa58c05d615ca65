/* The server's loop, and the orders that it takes. */
#include "backends/base/fd.h"
#include "backends/base/pack.h"
#include "backends/runtime/init/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WAIT_SIGNALS, WAIT_CHANNEL, OWN_WAITS };
enum { WAIT_LINK, WAIT_NOTIFIER, WAIT_COPIES, WAITS_EACH = WAIT_COPIES + COPIES };

static struct served *find_child(const struct server *server, pid_t child)
{
    struct served *served = server->commands;
    while (served && !(served->child == child && served->state == SERVED_RUNNING))
        served = served->next;
    return served;
}

static void take_stop(struct server *server, struct served *served, pid_t child, int status)
{
    if (child == server->standby || (served && served->command != child))
        kill(child, SIGCONT);
    /* A command on a terminal is looked at regularly, and its stop is reported then. */
    else if (served && served->slave < 0)
        served_report(server, served,
                      &(struct message){.type = REPORT_STOPPED, .number = WSTOPSIG(status)}, NULL);
}

static void reap(struct server *server)
{
    struct rusage used;
    int status;
    for (pid_t child; (child = wait4(-1, &status, WNOHANG | WUNTRACED | __WALL, &used)) > 0;) {
        struct served *served = find_child(server, child);
        if (WIFSTOPPED(status)) {
            take_stop(server, served, child, status);
        } else if (child == server->standby) {
            server->standby = 0;
            fd_close(&server->standby_link);
        } else if (served) {
            served_read_link(server, served);
            served_take_status(served, status, &used);
            served->state = SERVED_ENDED;
            if (served == server->shell)
                shell_take_end(server);
        }
    }
}

static void signal_command(struct served *served, const struct message *order)
{
    int number = order->number;
    pid_t foreground = terminal_foreground(served);
    served->interrupted |=
        order->type != ORDER_SIGNAL_FOREGROUND &&
        (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT);
    if (order->type == ORDER_SIGNAL_ALL)
        descendants_signal(served, number);
    else if (order->type == ORDER_SIGNAL ||
             kill(foreground > 1 && number != SIGCONT ? -foreground : -served->command, number) < 0)
        kill(served->command, number);
}

static void take_command_order(struct server *server, const struct message *order)
{
    struct served *served = server->commands;
    while (served && served->order.command != order->command)
        served = served->next;
    if (served && order->type == ORDER_TERMINATE)
        served_terminate(server, served);
    /* Once the command is reaped, its number may be another process's. */
    if (!served || served->state != SERVED_RUNNING || served->finished.type == REPORT_FINISHED)
        return;
    if (order->type == ORDER_RESIZE)
        terminal_set_size(served, &order->size);
    else if (order->type == ORDER_SHOW_TERMINAL)
        terminal_report_state(server, served, true);
    else if (order->type == ORDER_SIGNAL || order->type == ORDER_SIGNAL_GROUP ||
             order->type == ORDER_SIGNAL_ALL || order->type == ORDER_SIGNAL_FOREGROUND)
        signal_command(served, order);
}

/* A command that waits for the lasting shell has no process yet, and must not start afterwards. */
static void signal_everything(const struct server *server, int number)
{
    kill(-1, number);
    for (struct served *served = server->commands; served; served = served->next)
        if (served->state == SERVED_WAITING && (number == SIGTERM || number == SIGKILL))
            served_terminate(server, served);
}

static void look_up_names(const struct message *order, int data)
{
    auto_arena arena = {0};
    struct stat info;
    const char *path = pack_read((struct packed){data, order->count}, &arena);
    auto_fd directory = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    for (int name = 0; directory >= 0 && name < order->number; name++)
        fstatat(directory, text_format(&arena, "%d", name), &info, AT_SYMLINK_NOFOLLOW);
}

static bool take_order(struct server *server)
{
    struct message order;
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    int heard = channel_receive(server->channel, &order, handles);
    if (heard != 0 && order.type == ORDER_EXEC) {
        served_add(server, &order, handles);
        server->last_command = order.command;
        server->idle = IDLE_NOT;
    } else if (heard > 0 && order.command != 0) {
        take_command_order(server, &order);
    } else if (heard > 0 && order.type == ORDER_SIGNAL_ALL) {
        signal_everything(server, order.number);
    } else if (heard > 0 && order.type == ORDER_LOOK_UP) {
        look_up_names(&order, handles[HANDLE_DATA]);
    } else if (heard > 0 && order.type == ORDER_KILL_LARGEST) {
        processes_kill_largest(server->standby);
    }
    channel_close_handles(handles);
    return heard != 0;
}

static void report_idle(struct server *server)
{
    const bool has_shell = server->shell != NULL;
    const unsigned reached = has_shell ? IDLE_WITH_SHELL : IDLE_EMPTY;
    if (server->idle == reached || processes_count(server->standby) > has_shell)
        return;
    server->idle = reached;
    channel_send(
        server->channel,
        &(struct message){.type = REPORT_IDLE, .number = has_shell, .count = server->last_command});
}

/* Returns when something is next due. */
static int64_t advance(struct server *server)
{
    int64_t wake = NEVER;
    bool busy = false;
    for (struct served **at = &server->commands; *at;) {
        struct served *served = *at;
        int64_t due = served_advance(server, served);
        struct served *next = served->next;
        wake = MIN(wake, due);
        busy |= served->state != SERVED_REPORTED && served != server->shell;
        if (served_release(served))
            *at = next;
        else
            at = &served->next;
    }
    if (!server->standby && clock_now() >= server->standby_due) {
        /* If this fails, the next command tries again, and reports why. */
        pid_t forked =
            server->fork_standby(server->context, &server->standby_link, &(struct error){0});
        server->standby = MAX(forked, 0);
        server->standby_due = NEVER;
    }
    if (!busy)
        report_idle(server);
    return server->standby ? wake : MIN(wake, server->standby_due);
}

static void serve_command(struct server *server, struct served *served, const struct pollfd *waits)
{
    if (waits[WAIT_LINK].revents)
        served_read_link(server, served);
    if (waits[WAIT_NOTIFIER].revents & POLLIN) {
        struct notifier notifier = server->notifier;
        notifier.fd = served->notifier;
        notifier_answer(&notifier, &served->outcome, &served->arena);
    } else if (waits[WAIT_NOTIFIER].revents) {
        fd_close(&served->notifier);
    }
    /* The modes go first, so that echo is off before a password prompt appears. */
    if (waits[WAIT_COPIES + COPY_SCREEN].revents)
        terminal_report_state(server, served, false);
    for (size_t i = 0; i < COPIES; i++)
        if (waits[WAIT_COPIES + i].revents)
            copy_move(&served->copies[i]);
}

static bool turn(struct server *server, int signals)
{
    auto_arena arena = {0};
    int64_t wake = advance(server);
    size_t count = OWN_WAITS;
    for (const struct served *served = server->commands; served; served = served->next)
        count += WAITS_EACH;
    struct pollfd *waits = arena_alloc(&arena, count * sizeof *waits);
    struct pollfd *own = waits + OWN_WAITS;
    waits[WAIT_SIGNALS] = (struct pollfd){signals, POLLIN, 0};
    waits[WAIT_CHANNEL] = (struct pollfd){server->channel, POLLIN, 0};
    for (struct served *served = server->commands; served; served = served->next) {
        *own++ = (struct pollfd){served->link, POLLIN, 0};
        *own++ = (struct pollfd){served->notifier, POLLIN, 0};
        for_each_in (copy, served->copies)
            *own++ = copy_wait(copy);
    }
    if (fd_poll(waits, count, wake) < 0 && errno != EINTR)
        return false;
    own = waits + OWN_WAITS;
    for (struct served *served = server->commands; served; served = served->next) {
        serve_command(server, served, own);
        own += WAITS_EACH;
    }
    struct signalfd_siginfo caught;
    if (waits[WAIT_SIGNALS].revents && read(signals, &caught, sizeof caught) > 0)
        reap(server);
    return !waits[WAIT_CHANNEL].revents || take_order(server);
}

void server_serve_commands(struct server *server)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    auto_fd signals = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
    server->standby_link = server->shell_socket[0] = server->shell_socket[1] = -1;
    if (signals < 0)
        return;
    /* A command ignores the signals that its own caller does, and not those that `bx start` did. */
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    channel_send(server->channel, &(struct message){.type = REPORT_READY});
    while (turn(server, signals))
        continue;
}
