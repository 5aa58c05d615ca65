/* The bridge: brings the machine up, then carries messages and streams between the supervisor and
 * the wire.
 * If a guest takes it over, it gains only the sandbox's own files and streams.
 *
 *     bx __bridge MODE MEMORY_BYTES SECONDS QEMU [ARG...] */
#include "backends/microvm/bridge/bridge.h"
#include "backends/base/fd.h"
#include "backends/microvm/descriptors.h"
#include "backends/microvm/protocol.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

static void take_frame(struct bridge *bridge, const struct frame *frame)
{
    struct message report;
    if (frame->type == FRAME_HELLO) {
        bridge->booted = true;
    } else if (frame->type == FRAME_OPEN) {
        bridge_connect(bridge, frame);
    } else if (frame->type == FRAME_QUERY) {
        bridge_resolve(bridge, frame);
    } else if (frame->type != FRAME_MESSAGE ||
               !channel_parse(&report, frame->bytes, frame->length)) {
        wire_fail(&bridge->tunnel.wire, "sent a malformed message");
    } else {
        bridge_take_report(bridge, &report);
    }
}

static void take_order(struct bridge *bridge)
{
    struct message order;
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    int heard = channel_receive(bridge->guest.channel, &order, handles);
    /* The supervisor has no more use for the sandbox, or is gone. */
    if (heard == 0)
        _exit(0);
    /* There were too few free descriptors for a command's, and it fails without its process. */
    if (heard < 0)
        channel_close_handles(handles);
    if (order.type == ORDER_SIGNAL_FOREGROUND && order.number == SIGWINCH &&
        ioctl(STDIN_FILENO, TIOCGWINSZ, &order.size) == 0)
        order.type = ORDER_RESIZE;
    bridge_note_order(bridge, &order);
    if (order.type == ORDER_EXEC)
        bridge_send_command(bridge, &order, handles);
    else
        wire_send_message(&bridge->tunnel.wire, &order);
    channel_close_handles(handles);
}

static bool turn(struct bridge *bridge, struct error *error)
{
    enum { ORDERS, ROOM, CONSOLE, PORTS };
    struct emulator *emulator = &bridge->emulator;
    struct wire *wire = &bridge->tunnel.wire;
    const int64_t release_at = bridge_release_reports(bridge);
    /* Orders wait behind a long command line, but streams alone never fill the wire that far. */
    const bool room = wire_backlog(wire) / 2 < FULL_WIRE;
    struct pollfd waits[PORTS + MOST_PUBLISHED] = {
        [ORDERS] = {bridge->configured && room ? bridge->guest.channel : -1, POLLIN, 0},
        [ROOM] = {room ? -1 : wire->fd, POLLOUT, 0},
        [CONSOLE] = {emulator->console, POLLIN, 0}};
    size_t ports = bridge->ready && tunnel_has_room_for_socket(&bridge->tunnel)
                       ? MIN(bridge->guest.config.published.count, MOST_PUBLISHED)
                       : 0;
    for (size_t i = 0; i < ports; i++)
        waits[PORTS + i] = (struct pollfd){bridge->published[i], POLLIN, 0};
    int64_t deadline = bridge->ready ? NEVER : emulator->deadline;
    tunnel_wait(&bridge->tunnel, waits, PORTS + ports, MIN(deadline, release_at));
    for (struct frame frame; tunnel_next(&bridge->tunnel, &frame);)
        take_frame(bridge, &frame);
    for (size_t i = 0; i < ports; i++)
        if (waits[PORTS + i].revents)
            bridge_accept(bridge, i);
    if (waits[ORDERS].revents)
        take_order(bridge);
    if (waits[CONSOLE].revents)
        emulator_read_console(emulator);
    if (wire->fault)
        return fail(error, "the guest %s", wire->fault);
    return clock_now() < deadline || fail(error, "the guest has not started in time");
}

static bool bring_up(struct bridge *bridge, const char *mode, off_t memory, struct error *error)
{
    if (text_equal(mode, BRIDGE_RESTORE)) {
        auto_fd snapshot = open(VM_SNAPSHOT, O_RDONLY | O_CLOEXEC);
        return emulator_restore(&bridge->emulator, snapshot, memory, error) &&
               bridge_send_config(bridge, error);
    }
    while (!bridge->booted)
        if (!turn(bridge, error))
            return false;
    if (text_equal(mode, BRIDGE_BOOT))
        return bridge_send_config(bridge, error);
    if (!emulator_save(&bridge->emulator, FD_MEMORY, memory, error))
        return false;
    channel_send(bridge->guest.channel, &(struct message){.type = REPORT_STARTED});
    channel_send(bridge->guest.channel,
                 &(struct message){.type = REPORT_FINISHED, .input_offset = -1});
    return true;
}

static bool serve(struct bridge *bridge, char **arguments, struct error *error)
{
    sigset_t all;
    sigfillset(&all);
    bridge->emulator.deadline = clock_now() + strtol(arguments[2], NULL, 10) * SECOND;
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || !fd_raise_limit())
        return fail_errno(error, "cannot set up the bridge");
    if (!emulator_start(&bridge->emulator, arguments + 3, error) ||
        !guest_connect(&bridge->guest, error) || !bridge_open_network(bridge, error))
        return false;
    /* The jail's init is in the terminal's foreground, so the bridge can read from the terminal
     * only if that is not its controlling one. */
    if (bridge->guest.config.settings.has_terminal && ioctl(STDIN_FILENO, TIOCNOTTY) < 0)
        return fail_errno(error, "cannot take over the terminal");
    wire_open(&bridge->tunnel.wire, bridge->arena, bridge->emulator.wire);
    if (!bring_up(bridge, arguments[0], strtoll(arguments[1], NULL, 10), error))
        return false;
    while (turn(bridge, error))
        continue;
    return false;
}

int bridge_main(struct arena *arena, char **arguments)
{
    struct error error;
    if (!getenv("BX_SANDBOX") || !arguments[0] || !arguments[1] || !arguments[2] || !arguments[3])
        return EXIT_BX_ERROR;
    struct bridge *bridge = arena_alloc(arena, sizeof *bridge);
    bridge->arena = arena;
    bridge->guest = guest_new(arena);
    bridge->last_stream = FIRST_SOCKET_STREAM;
    bridge->last_inbound = FIRST_INBOUND_STREAM;
    bridge->emulator.console = bridge->resolver = -1;
    serve(bridge, arguments, &error);
    /* It goes to the log, so that the supervisor can first see whether a limit was the cause. */
    const char *tail = emulator_console_tail(&bridge->emulator, arena);
    dprintf(STDERR_FILENO, "%s%s%s", error.message, *tail ? "; its console ends: " : "", tail);
    _exit(EXIT_BX_ERROR);
}
