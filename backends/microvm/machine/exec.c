/* Makes the streams for one command, joins them to the tunnel, and passes the order on to init. */
#include "backends/base/fd.h"
#include "backends/microvm/machine/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

/* The pipes are the command's, so that it can open them again as /dev/stdout and its like. */
static bool open_pipe(struct machine *machine, const struct message *order, int stream,
                      int *handles)
{
    const struct guest_settings *settings = &machine->guest.config.settings;
    const uint64_t id = tunnel_id(order->command, stream);
    int ends[2];
    if (stream == 2 && (order->number & EXEC_ONE_OUTPUT))
        return (handles[2] = fcntl(handles[1], F_DUPFD_CLOEXEC, 3)) >= 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    handles[stream] = ends[stream > 0];
    if (stream > 0)
        tunnel_add(&machine->tunnel, id, TUNNEL_PLAIN, ends[0], -1);
    else
        tunnel_add(&machine->tunnel, id, TUNNEL_AWAITS_READ, -1, ends[1]);
    return fchown(handles[stream], settings->uid, settings->gid) == 0 &&
           (stream > 0 || (fcntl(ends[1], F_SETOWN, getpid()) == 0 &&
                           fcntl(ends[1], F_SETFL, O_NONBLOCK | O_ASYNC) == 0));
}

/* A live sandbox's init makes the terminal, and relays its bytes over this socket. */
static bool open_terminal_socket(struct machine *machine, const struct message *order, int *inner,
                                 struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "the guest cannot make a terminal");
    *inner = ends[1];
    tunnel_add_duplex(&machine->tunnel, tunnel_id(order->command, TERMINAL_STREAM), TUNNEL_PLAIN,
                      ends[0]);
    return true;
}

static bool send_order(struct machine *machine, const struct message *order, int *handles,
                       struct error *error)
{
    int *terminal = &handles[HANDLE_TERMINAL];
    if (!tunnel_has_room_for_command(&machine->tunnel))
        return fail(error, "the microVM's commands have too many streams open");
    if (order_uses_terminal(order) &&
        !(machine->guest.config.settings.live
              ? open_terminal_socket(machine, order, terminal, error)
              : machine_open_terminal(machine, order, terminal, error)))
        return false;
    for (int stream = 0; stream < 3; stream++)
        if (order->streams[stream] == STREAM_PIPE && !open_pipe(machine, order, stream, handles))
            return fail_errno(error, "the guest cannot make a pipe");
    /* An init that has gone has sent the reason itself. */
    return (handles[HANDLE_DATA] >= 0 &&
            (channel_send_handles(machine->channel, order, handles) || errno == EPIPE)) ||
           fail_errno(error, "the guest cannot start the command");
}

static void refuse(struct machine *machine, uint32_t command, const struct error *error)
{
    const struct message empty = empty_order(command);
    machine_report_failure(machine, command, error);
    for (int stream = 0; stream < STREAMS_EACH; stream++)
        tunnel_add(&machine->tunnel, tunnel_id(command, stream), TUNNEL_PLAIN, -1, -1);
    if (machine->guest.config.settings.live)
        channel_send(machine->channel, &empty);
}

static void add_command(struct machine *machine, uint32_t number)
{
    struct arena arena = {0};
    struct machine_command *command = arena_alloc(&arena, sizeof *command);
    *command = (struct machine_command){machine->commands, arena, number};
    if (machine->guest.config.settings.live)
        command->before = machine_limit_hits();
    machine->commands = command;
}

void machine_exec(struct machine *machine, const struct message *order, struct builder process)
{
    struct error error;
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    add_command(machine, order->command);
    handles[HANDLE_DATA] = pack_from_bytes(process.data, process.length).file;
    if (!send_order(machine, order, handles, &error))
        refuse(machine, order->command, &error);
    channel_close_handles(handles);
}

void machine_end_command(struct machine *machine, struct message *finished)
{
    struct machine_command **at = &machine->commands;
    while (*at && (*at)->number != finished->command)
        at = &(*at)->next;
    if (!*at)
        return;
    struct machine_command command = **at;
    const struct limit_hits now = machine_limit_hits();
    finished->limits_hit = (uint64_t)(now.memory > command.before.memory) << LIMIT_MEMORY |
                           (uint64_t)(now.pids > command.before.pids) << LIMIT_PIDS;
    tunnel_end_command(&machine->tunnel, command.number);
    *at = command.next;
    arena_free(&command.arena);
}
