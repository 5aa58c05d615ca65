/* Which terminal a command gets.
 *
 * On the host's kernel, init makes one for each command, and the client gets its master. A guest
 * does the same, but cannot hand the master out, so a socket carries the bytes.
 *
 * gVisor's own terminals lack job control, and do not show who waits for input. So if the engine
 * has a terminal of the jail's, as in a run, one command at a time borrows that. Between two of
 * them, what background processes write there goes to the log. */
#include "backends/base/fd.h"
#include "backends/runtime/live/internal.h"

#include <fcntl.h>
#include <sys/socket.h>

static bool has_jail_terminal(const struct jail *jail)
{
    return jail->has_terminal && !jail->engine.emulates_terminal;
}

/* What the last user has typed and nobody has read is dropped. */
static bool lend(struct monitor *monitor, struct client *client, struct message *order)
{
    const int master = monitor->jail->handles[HANDLE_TERMINAL];
    auto_fd slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (slave < 0 || tcflush(slave, TCIFLUSH) < 0 || tcsetattr(slave, TCSANOW, &order->modes) < 0 ||
        ioctl(master, TIOCSWINSZ, &order->size) < 0)
        return false;
    /* From now on, what is written there is not taken for the engine's. */
    engine_log_close(&monitor->jail->log);
    monitor->terminal_user = client;
    order->number |= EXEC_JAIL_TERMINAL;
    return true;
}

static bool open_socket(struct client *client, int *handles)
{
    const int type = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;
    return socketpair(AF_UNIX, type, 0, client->terminal) == 0 &&
           (handles[HANDLE_TERMINAL] = fcntl(client->terminal[1], F_DUPFD_CLOEXEC, 3)) >= 0;
}

bool terminal_choose(struct monitor *monitor, struct client *client, struct message *order,
                     int *handles, struct error *error)
{
    bool is_free = has_jail_terminal(monitor->jail) && !monitor->terminal_user;
    return !monitor_has_guest(monitor) ||
           (is_free ? lend(monitor, client, order) : open_socket(client, handles)) ||
           fail_errno(error, "cannot make a terminal for the command");
}

void terminal_hand_out(const struct monitor *monitor, const struct client *client, const int *sent,
                       int *handles)
{
    const int *jail = monitor->jail->handles;
    int master = client == monitor->terminal_user ? jail[HANDLE_TERMINAL] : sent[HANDLE_TERMINAL];
    handles[HANDLE_TERMINAL] = master >= 0 ? master : client->terminal[0];
    handles[HANDLE_PROC] = master >= 0 ? jail[HANDLE_PROC] : -1;
    handles[HANDLE_GUEST_SOCKET] = client->terminal[1];
}

int terminal_unattended(const struct monitor *monitor)
{
    const struct jail *jail = monitor->jail;
    bool is_read = jail->log.output.pipe >= 0 || jail->channel < 0 ||
                   (monitor->terminal_user && monitor->terminal_user->socket >= 0);
    return has_jail_terminal(jail) && !is_read ? jail->handles[HANDLE_TERMINAL] : -1;
}
