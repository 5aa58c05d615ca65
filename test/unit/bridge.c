/* When the bridge passes on the end of a command. The test plays the guest and the monitor. */
#include "backends/microvm/bridge/bridge.h"

#include "backends/base/fd.h"
#include "test/unit/check.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { COMMANDS = 2 };

struct rig {
    struct bridge bridge;
    struct wire guest;
    int monitor;
    int readers[1 + COMMANDS]; /* of each command's standard output, by its number */
};

static struct rig *open_rig(struct test *test)
{
    struct rig *rig = arena_alloc(test->arena, sizeof *rig);
    struct bridge *bridge = &rig->bridge;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0 ||
        !channel_open(&rig->monitor, &bridge->guest.channel, &(struct error){0}))
        abort();
    bridge->guest.config.settings.live = true;
    wire_open(&bridge->tunnel.wire, test->arena, ends[0]);
    wire_open(&rig->guest, test->arena, ends[1]);
    for (uint32_t command = 1; command <= COMMANDS; command++) {
        if (pipe2(ends, O_NONBLOCK) < 0 || fcntl(ends[0], F_SETPIPE_SZ, LARGEST_FRAME) < 0)
            abort();
        rig->readers[command] = ends[0];
        bridge_note_order(bridge, &(struct message){.type = ORDER_EXEC, .command = command});
        tunnel_add(&bridge->tunnel, tunnel_id(command, 1), TUNNEL_PLAIN, -1, ends[1]);
    }
    return rig;
}

static void close_rig(struct rig *rig)
{
    for (struct bridge_command *command; (command = rig->bridge.commands);) {
        struct arena arena = command->arena;
        rig->bridge.commands = command->next;
        arena_free(&arena);
    }
    for_each (stream, &rig->bridge.tunnel.streams) {
        free(stream->pending);
        fd_close(&stream->to);
    }
    const int rest[] = {rig->readers[1],           rig->readers[2], rig->monitor,
                        rig->bridge.guest.channel, rig->guest.fd,   rig->bridge.tunnel.wire.fd};
    for_each_in (fd, rest)
        close(*fd);
}

/* Moves what the guest has sent, and returns the next report that the monitor has, or zeros. */
static struct message next_report(struct rig *rig)
{
    struct message report = {0};
    for (int round = 0; round < 20; round++) {
        wire_flush(&rig->guest);
        tunnel_wait(&rig->bridge.tunnel, &(struct pollfd){-1, 0, 0}, 1, clock_now());
        for (struct frame frame; tunnel_next(&rig->bridge.tunnel, &frame);)
            continue;
    }
    bridge_release_reports(&rig->bridge);
    if (fd_is_readable(rig->monitor))
        channel_receive(rig->monitor, &report, NULL);
    return report;
}

static void finish(struct rig *rig, uint32_t command, uint32_t owed)
{
    wire_send(&rig->guest, FRAME_OWED, tunnel_id(command, 1), &owed, sizeof owed);
    next_report(rig);
    bridge_take_report(&rig->bridge,
                       &(struct message){.type = REPORT_FINISHED, .command = command});
}

/* Command 1 ends with more output than its pipe holds. */
static void stall(struct rig *rig, struct test *test)
{
    const char *chunk = arena_alloc(test->arena, LARGEST_FRAME);
    for (int i = 0; i < 2; i++)
        wire_send(&rig->guest, FRAME_DATA, tunnel_id(1, 1), chunk, LARGEST_FRAME);
    finish(rig, 1, 0);
}

static void the_end_follows_the_output(struct test *test)
{
    struct rig *rig = open_rig(test);
    char got[8] = "";
    finish(rig, 1, 3);
    CHECK(next_report(rig).type != REPORT_FINISHED);
    /* The stream does not end, as when a child in the background has it. */
    wire_send(&rig->guest, FRAME_DATA, tunnel_id(1, 1), "abc", 3);
    struct message report = next_report(rig);
    CHECK(report.type == REPORT_FINISHED && report.command == 1);
    CHECK(read(rig->readers[1], got, sizeof got) == 3);
    close_rig(rig);
}

static void a_stalled_reader_holds_up_its_own_command(struct test *test)
{
    struct rig *rig = open_rig(test);
    stall(rig, test);
    finish(rig, 2, 0);
    bridge_take_report(&rig->bridge, &(struct message){.type = REPORT_IDLE, .count = 2});
    CHECK(next_report(rig).command == 2);
    CHECK(next_report(rig).type == 0);
    CHECK(read(rig->readers[1], arena_alloc(test->arena, LARGEST_FRAME), LARGEST_FRAME) > 0);
    CHECK(next_report(rig).command == 1);
    CHECK(next_report(rig).type == REPORT_IDLE);
    close_rig(rig);
}

static void a_signal_ends_the_wait_for_a_reader(struct test *test)
{
    struct rig *rig = open_rig(test);
    struct message order = {.type = ORDER_SIGNAL, .number = SIGWINCH, .command = 1};
    stall(rig, test);
    bridge_note_order(&rig->bridge, &order);
    CHECK(bridge_release_reports(&rig->bridge) == NEVER);
    order.number = SIGINT;
    bridge_note_order(&rig->bridge, &order);
    int64_t due = bridge_release_reports(&rig->bridge);
    CHECK(due != NEVER);
    while (due != NEVER && clock_now() < due)
        poll(NULL, 0, clock_poll_timeout(due));
    struct message report = next_report(rig);
    CHECK(report.type == REPORT_FINISHED && report.number == SIGINT);
    close_rig(rig);
}

static void only_an_ordered_command_ends(struct test *test)
{
    struct rig *rig = open_rig(test);
    finish(rig, COMMANDS + 1, 0);
    CHECK(next_report(rig).type == 0);
    for (int time = 1; time <= 2; time++) {
        finish(rig, 1, 0);
        CHECK((next_report(rig).type == REPORT_FINISHED) == (time == 1));
    }
    close_rig(rig);
}

const struct test_case bridge_tests[] = {
    {"a command's end follows its output", the_end_follows_the_output},
    {"a stalled reader holds up only its own command", a_stalled_reader_holds_up_its_own_command},
    {"a signal ends the wait for a reader, and is the status", a_signal_ends_the_wait_for_a_reader},
    {"the guest can end only a command that was ordered, and once", only_an_ordered_command_ends},
    {NULL, NULL},
};
