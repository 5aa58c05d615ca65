/* The bridge: brings the machine up, then carries messages and streams between the supervisor and
 * the wire. It has only the run's own files and streams to lose.
 *
 *     bx __bridge MODE MEMORY_BYTES SECONDS QEMU [ARG...] */
#include "backends/microvm/bridge/bridge.h"
#include "backends/api/backend.h"
#include "backends/base/fd.h"
#include "backends/microvm/descriptors.h"
#include "backends/microvm/protocol.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/random.h>
#include <unistd.h>

static bool open_lanes(struct bridge *bridge, struct start *start, struct error *error)
{
    struct guest *guest = &bridge->guest;
    int *handles = guest->handles;
    if (guest->kinds[0] == STREAM_PIPE)
        tunnel_add(&bridge->tunnel, 0, LANE_PEEKS, fd_take(&handles[0]), -1);
    if (guest->job.settings.one_output)
        fd_close(&handles[2]);
    for (uint32_t stream = 1; stream <= 2; stream++)
        if (handles[stream] >= 0)
            tunnel_add(&bridge->tunnel, stream, LANE_PLAIN, -1, fd_take(&handles[stream]));
    if (guest->terminal < 0)
        return true;
    /* The guest's terminal edits lines and echoes. This one only carries bytes, and since the
     * jail's init is in its foreground, the bridge must leave it in order to read from it. */
    if (tcgetattr(guest->terminal, &start->modes) < 0 ||
        ioctl(guest->terminal, TIOCGWINSZ, &start->size) < 0 ||
        ioctl(guest->terminal, TIOCNOTTY) < 0)
        return fail_errno(error, "cannot take over the terminal");
    struct termios raw = start->modes;
    cfmakeraw(&raw);
    tunnel_add_socket(&bridge->tunnel, LANE_TERMINAL, fcntl(guest->terminal, F_DUPFD_CLOEXEC, 3));
    return tcsetattr(guest->terminal, TCSANOW, &raw) == 0 ||
           fail_errno(error, "cannot take over the terminal");
}

static bool send_job(struct bridge *bridge, struct error *error)
{
    struct wire *wire = &bridge->tunnel.wire;
    const struct guest *guest = &bridge->guest;
    struct start start = {.input_offset = guest->input < 0 ? -1 : lseek(guest->input, 0, SEEK_CUR)};
    memcpy(start.kinds, guest->kinds, sizeof start.kinds);
    if (!open_lanes(bridge, &start, error))
        return false;
    for (size_t at = 0; at < guest->job.size; at += LARGEST_FRAME)
        wire_send(wire, FRAME_JOB, 0, guest->job.bytes + at,
                  MIN(guest->job.size - at, LARGEST_FRAME));
    /* Every machine wakes from the same snapshot, with the same random state and the same clock. */
    if (getrandom(start.seed, sizeof start.seed, 0) != sizeof start.seed ||
        clock_gettime(CLOCK_REALTIME, &start.now) < 0)
        return fail_errno(error, "cannot seed the guest");
    wire_send(wire, FRAME_START, 0, &start, sizeof start);
    return true;
}

static void take_frame(struct bridge *bridge, const struct frame *frame)
{
    struct message report;
    if (frame->type == FRAME_HELLO) {
        bridge->greeted = true;
    } else if (frame->type == FRAME_OPEN) {
        bridge_connect(bridge, frame);
    } else if (frame->type == FRAME_QUERY) {
        bridge_ask(bridge, frame);
    } else if (frame->type != FRAME_MESSAGE ||
               !channel_parse(&report, frame->bytes, frame->length)) {
        wire_fail(&bridge->tunnel.wire, "sent a malformed message");
    } else if (report.type == REPORT_FINISHED) {
        bridge->finished = report;
    } else {
        bridge->running |= report.type == REPORT_READY;
        channel_send(bridge->guest.channel, &report);
    }
}

static void take_order(struct bridge *bridge)
{
    struct message order;
    /* The supervisor has what it came for, or is gone. */
    if (channel_receive(bridge->guest.channel, &order, NULL) <= 0)
        _exit(0);
    if (order.type == ORDER_SIGNAL_FOREGROUND && order.number == SIGWINCH &&
        ioctl(bridge->guest.terminal, TIOCGWINSZ, &order.size) == 0)
        order.type = ORDER_RESIZE;
    wire_send(&bridge->tunnel.wire, FRAME_MESSAGE, 0, &order, channel_size(&order));
}

static bool turn(struct bridge *bridge, struct error *error)
{
    struct emulator *emulator = &bridge->emulator;
    struct pollfd waits[2 + MOST_VISITED] = {{bridge->guest.channel, POLLIN, 0},
                                             {emulator->console, POLLIN, 0}};
    size_t ports = bridge->running && bridge->tunnel.count < MOST_LANES
                       ? MIN(bridge->guest.job.published.count, MOST_VISITED)
                       : 0;
    for (size_t i = 0; i < ports; i++)
        waits[2 + i] = (struct pollfd){bridge->published[i], POLLIN, 0};
    int64_t deadline = bridge->running ? NEVER : emulator->deadline;
    tunnel_wait(&bridge->tunnel, waits, 2 + ports, deadline);
    for (struct frame frame; tunnel_next(&bridge->tunnel, &frame);)
        take_frame(bridge, &frame);
    for (size_t i = 0; i < ports; i++)
        if (waits[2 + i].revents)
            bridge_admit(bridge, i);
    if (waits[0].revents)
        take_order(bridge);
    if (waits[1].revents)
        emulator_listen(emulator);
    if (bridge->finished.type == REPORT_FINISHED && !tunnel_is_writing(&bridge->tunnel)) {
        channel_send(bridge->guest.channel, &bridge->finished);
        bridge->finished.type = ORDER_PROCEED;
    }
    if (bridge->tunnel.wire.fault)
        return fail(error, "the guest %s", bridge->tunnel.wire.fault);
    return clock_now() < deadline || fail(error, "the guest has not started in time");
}

static bool bring_up(struct bridge *bridge, const char *mode, off_t memory, struct error *error)
{
    if (text_equal(mode, BRIDGE_RESTORE)) {
        auto_fd snapshot = open(VM_SNAPSHOT, O_RDONLY | O_CLOEXEC);
        return emulator_restore(&bridge->emulator, snapshot, memory, error) &&
               send_job(bridge, error);
    }
    while (!bridge->greeted)
        if (!turn(bridge, error))
            return false;
    if (text_equal(mode, BRIDGE_BOOT))
        return send_job(bridge, error);
    if (!emulator_save(&bridge->emulator, FD_MEMORY, memory, error))
        return false;
    channel_send(bridge->guest.channel, &(struct message){.type = REPORT_READY});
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
        !guest_call_supervisor(&bridge->guest, bridge->arena, error) ||
        !bridge_open_network(bridge, error))
        return false;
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
    bridge->last_lane = LANE_TERMINAL;
    bridge->last_visitor = FIRST_VISITOR_LANE;
    bridge->emulator.console = bridge->resolver = -1;
    serve(bridge, arguments, &error);
    /* It goes to the log, so that the supervisor can first see whether a wall was the cause. */
    const char *said = emulator_last_words(&bridge->emulator, arena);
    dprintf(STDERR_FILENO, "%s%s%s", error.message, *said ? "; its console ends: " : "", said);
    _exit(EXIT_BX_ERROR);
}
