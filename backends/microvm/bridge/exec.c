/* Sends the machine its configuration, and each command with its streams. */
#include "backends/base/fd.h"
#include "backends/microvm/bridge/bridge.h"
#include "backends/microvm/protocol.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/random.h>
#include <unistd.h>

static void send_pack(struct wire *wire, const char *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += LARGEST_FRAME)
        wire_send(wire, FRAME_PACK, 0, bytes + at, MIN(size - at, LARGEST_FRAME));
}

bool bridge_send_config(struct bridge *bridge, struct error *error)
{
    struct wire *wire = &bridge->tunnel.wire;
    struct start start;
    /* Every machine wakes from the same snapshot, with the same random state and the same clock. */
    if (getrandom(start.seed, sizeof start.seed, 0) != sizeof start.seed ||
        clock_gettime(CLOCK_REALTIME, &start.now) < 0)
        return fail_errno(error, "cannot seed the guest");
    send_pack(wire, bridge->guest.config_bytes, bridge->guest.config_size);
    wire_send(wire, FRAME_START, 0, &start, sizeof start);
    return bridge->configured = true;
}

/* The guest's terminal edits lines and echoes, so it gets the modes. The jail's, which is the
 * bridge's standard input, only carries bytes. */
static bool connect_terminal(struct bridge *bridge, struct message *order, struct error *error)
{
    if (tcgetattr(STDIN_FILENO, &order->modes) < 0 ||
        ioctl(STDIN_FILENO, TIOCGWINSZ, &order->size) < 0)
        return fail_errno(error, "cannot take over the terminal");
    struct termios raw = order->modes;
    cfmakeraw(&raw);
    tunnel_add_duplex(&bridge->tunnel, tunnel_id(order->command, TERMINAL_STREAM), TUNNEL_TERMINAL,
                      fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3));
    return tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0 ||
           fail_errno(error, "cannot take over the terminal");
}

static void connect_streams(struct tunnel *tunnel, const struct message *order, int *handles)
{
    const uint32_t command = order->command;
    if (order->streams[0] == STREAM_PIPE)
        tunnel_add(tunnel, tunnel_id(command, 0), TUNNEL_PEEKS, fd_take(&handles[0]), -1);
    for (int stream = 1; stream <= (order->number & EXEC_ONE_OUTPUT ? 1 : 2); stream++)
        if (order->streams[stream] == STREAM_PIPE)
            tunnel_add(tunnel, tunnel_id(command, stream), TUNNEL_PLAIN, -1,
                       fd_take(&handles[stream]));
    if (handles[HANDLE_TERMINAL] >= 0)
        tunnel_add_duplex(tunnel, tunnel_id(command, TERMINAL_STREAM), TUNNEL_TERMINAL,
                          fd_take(&handles[HANDLE_TERMINAL]));
}

static bool send_command(struct bridge *bridge, struct message *order, int *handles,
                         struct error *error)
{
    auto_arena arena = {0};
    if (order->count > LARGEST_BURST)
        return fail(error, "the command's arguments and environment are too long");
    if (handles[HANDLE_DATA] < 0 || !tunnel_has_room_for_command(&bridge->tunnel))
        return fail(error, "the microVM's commands have too many streams open");
    const char *process = pack_read((struct packed){handles[HANDLE_DATA], order->count}, &arena);
    if (!process)
        return fail(error, "the command did not arrive whole in the sandbox");
    if (order_uses_terminal(order) && !bridge->guest.config.settings.live &&
        !connect_terminal(bridge, order, error))
        return false;
    connect_streams(&bridge->tunnel, order, handles);
    send_pack(&bridge->tunnel.wire, process, order->count);
    wire_send_message(&bridge->tunnel.wire, order);
    return true;
}

void bridge_send_command(struct bridge *bridge, struct message *order, int *handles)
{
    struct error error;
    if (send_command(bridge, order, handles, &error))
        return;
    const struct message failure = failure_of(order->command, &error);
    const struct message empty = empty_order(order->command);
    channel_send(bridge->guest.channel, &failure);
    if (bridge->guest.config.settings.live)
        wire_send_message(&bridge->tunnel.wire, &empty);
}
