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
    tunnel_add_socket(&bridge->tunnel, TERMINAL_STREAM, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3));
    return tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0 ||
           fail_errno(error, "cannot take over the terminal");
}

bool bridge_send_command(struct bridge *bridge, struct message *order, int *handles,
                         struct error *error)
{
    auto_arena arena = {0};
    const char *process = pack_read((struct packed){handles[HANDLE_DATA], order->count}, &arena);
    if (!process)
        return fail(error, "the command did not arrive whole in the sandbox");
    if (order->streams[0] == STREAM_PIPE)
        tunnel_add(&bridge->tunnel, 0, TUNNEL_PEEKS, fd_take(&handles[0]), -1);
    for (uint32_t stream = 1; stream <= (order->number & EXEC_ONE_OUTPUT ? 1 : 2); stream++)
        if (handles[stream] >= 0)
            tunnel_add(&bridge->tunnel, stream, TUNNEL_PLAIN, -1, fd_take(&handles[stream]));
    send_pack(&bridge->tunnel.wire, process, order->count);
    return !order_uses_terminal(order) || connect_terminal(bridge, order, error);
}
