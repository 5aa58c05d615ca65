/* The wire between the bridge and the machine, with the test as a hostile peer. */
#include "backends/microvm/tunnel/tunnel.h"

#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "test/unit/check.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

struct rig {
    struct tunnel tunnel;
    struct wire peer;
    int pipe[2]; /* stream 1 writes to it */
};

static struct rig *open_rig(struct test *test)
{
    struct rig *rig = arena_alloc(test->arena, sizeof *rig);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0 ||
        pipe2(rig->pipe, O_NONBLOCK) < 0)
        abort();
    wire_open(&rig->tunnel.wire, test->arena, ends[0]);
    wire_open(&rig->peer, test->arena, ends[1]);
    tunnel_add(&rig->tunnel, 1, TUNNEL_PLAIN, -1, rig->pipe[1]);
    return rig;
}

/* Returns how many frames came through that are not a stream's. */
static int deliver(struct rig *rig)
{
    int others = 0;
    for (int round = 0; round < 100 && !rig->tunnel.wire.fault; round++) {
        wire_flush(&rig->peer);
        tunnel_wait(&rig->tunnel, &(struct pollfd){-1, 0, 0}, 1, clock_now());
        for (struct frame frame; tunnel_next(&rig->tunnel, &frame);)
            others++;
    }
    return others;
}

static void close_rig(struct rig *rig)
{
    for_each (stream, &rig->tunnel.streams) {
        free(stream->pending);
        fd_close(&stream->from);
        fd_close(&stream->to);
    }
    close(rig->pipe[0]);
    close(rig->tunnel.wire.fd);
    close(rig->peer.fd);
}

static void data_arrives_and_ends(struct test *test)
{
    struct rig *rig = open_rig(test);
    char got[8] = "";
    wire_send(&rig->peer, FRAME_DATA, 1, "abc", 3);
    wire_send(&rig->peer, FRAME_DATA, 77, "for a stream that is gone", 23);
    wire_send(&rig->peer, FRAME_END, 1, NULL, 0);
    CHECK(deliver(rig) == 0 && !rig->tunnel.wire.fault);
    CHECK(read(rig->pipe[0], got, sizeof got) == 3 && text_equal(got, "abc"));
    CHECK(read(rig->pipe[0], got, sizeof got) == 0);
    close_rig(rig);
}

static void a_stalled_stream_holds_up_nothing_and_is_bounded(struct test *test)
{
    struct rig *rig = open_rig(test);
    const char *chunk = arena_alloc(test->arena, LARGEST_FRAME);
    for (int sent = 0; sent < STREAM_WINDOW; sent += LARGEST_FRAME)
        wire_send(&rig->peer, FRAME_DATA, 1, chunk, LARGEST_FRAME);
    wire_send(&rig->peer, FRAME_HELLO, 0, NULL, 0);
    CHECK(deliver(rig) == 1 && !rig->tunnel.wire.fault &&
          rig->tunnel.streams.items[0].pending_length > 0);
    for (int sent = 0; sent < STREAM_WINDOW; sent += LARGEST_FRAME)
        wire_send(&rig->peer, FRAME_DATA, 1, chunk, LARGEST_FRAME);
    deliver(rig);
    CHECK_TEXT(rig->tunnel.wire.fault, "sent more than its window");
    close_rig(rig);
}

static void malformed_frames_end_the_wire(struct test *test)
{
    static const struct {
        struct {
            uint32_t type, length;
            uint64_t stream;
            uint32_t payload;
        } frame;
        const char *fault;
    } cases[] = {
        {{FRAME_TYPES, 4, 0}, "sent a malformed frame"},
        {{FRAME_DATA, LARGEST_FRAME + 1, 1}, "sent a malformed frame"},
        {{FRAME_DATA, UINT32_MAX, 1}, "sent a malformed frame"},
        {{FRAME_TAKEN, 3, 1}, "sent a frame of the wrong size"},
        {{FRAME_OWED, 3, 1}, "sent a frame of the wrong size"},
        {{FRAME_TAKEN, 4, 1, 1}, "took more than it was sent"},
        {{FRAME_TAKEN, 4, 1, 0}, NULL},
    };
    for_each_in (each, cases) {
        struct rig *rig = open_rig(test);
        CHECK(fd_write_all(rig->peer.fd, &each->frame, sizeof each->frame));
        deliver(rig);
        CHECK_TEXT(rig->tunnel.wire.fault, each->fault);
        close_rig(rig);
    }
}

static void a_peer_that_does_not_read_is_given_up(struct test *test)
{
    struct rig *rig = open_rig(test);
    const char *chunk = arena_alloc(test->arena, LARGEST_FRAME);
    for (int frame = 0; frame < 200; frame++)
        wire_send(&rig->tunnel.wire, FRAME_PACK, 0, chunk, LARGEST_FRAME);
    CHECK_TEXT(rig->tunnel.wire.fault, "has stopped reading its channel");
    close_rig(rig);
}

static void sockets_leave_room_for_commands(struct test *test)
{
    struct rig *rig = open_rig(test);
    struct tunnel *tunnel = &rig->tunnel;
    /* Nothing waits on them, so all can have the same descriptor. */
    for (uint64_t i = 0; i < MOST_SOCKET_STREAMS; i++) {
        CHECK(tunnel_has_room_for_socket(tunnel));
        tunnel_add(tunnel, FIRST_SOCKET_STREAM + i, TUNNEL_PLAIN, rig->pipe[0], -1);
    }
    tunnel_add(tunnel, FIRST_INBOUND_STREAM, TUNNEL_PLAIN, dup(rig->pipe[0]), -1);
    CHECK(tunnel->streams.count == 1 + MOST_SOCKET_STREAMS);
    CHECK(!tunnel_has_room_for_socket(tunnel) && tunnel_has_room_for_command(tunnel));
    tunnel->streams.count = 1;
    close_rig(rig);
}

const struct test_case tunnel_tests[] = {
    {"a stream's data arrives, and ends", data_arrives_and_ends},
    {"a stalled stream holds up nothing, and is bounded",
     a_stalled_stream_holds_up_nothing_and_is_bounded},
    {"malformed frames end the wire", malformed_frames_end_the_wire},
    {"a peer that does not read is given up", a_peer_that_does_not_read_is_given_up},
    {"sockets are bounded, and leave room for commands", sockets_leave_room_for_commands},
    {NULL, NULL},
};
