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
    free(rig->tunnel.streams[0].pending);
    fd_close(&rig->tunnel.streams[0].to);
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
    CHECK(deliver(rig) == 1 && !rig->tunnel.wire.fault && tunnel_is_writing(&rig->tunnel));
    for (int sent = 0; sent < STREAM_WINDOW; sent += LARGEST_FRAME)
        wire_send(&rig->peer, FRAME_DATA, 1, chunk, LARGEST_FRAME);
    deliver(rig);
    CHECK_TEXT(rig->tunnel.wire.fault, "sent more than its window");
    close_rig(rig);
}

static void malformed_frames_end_the_wire(struct test *test)
{
    static const struct {
        uint32_t words[4];
        const char *fault;
    } cases[] = {
        {{FRAME_TYPES, 0, 4}, "sent a malformed frame"},
        {{FRAME_DATA, 1, LARGEST_FRAME + 1}, "sent a malformed frame"},
        {{FRAME_DATA, 1, UINT32_MAX}, "sent a malformed frame"},
        {{FRAME_TAKEN, 1, 3}, "sent a frame of the wrong size"},
        {{FRAME_TAKEN, 1, 4, 1}, "took more than it was sent"},
        {{FRAME_TAKEN, 1, 4, 0}, NULL},
    };
    for_each_in (each, cases) {
        struct rig *rig = open_rig(test);
        CHECK(fd_write_all(rig->peer.fd, each->words, sizeof each->words));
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

const struct test_case tunnel_tests[] = {
    {"a stream's data arrives, and ends", data_arrives_and_ends},
    {"a stalled stream holds up nothing, and is bounded",
     a_stalled_stream_holds_up_nothing_and_is_bounded},
    {"malformed frames end the wire", malformed_frames_end_the_wire},
    {"a peer that does not read is given up", a_peer_that_does_not_read_is_given_up},
    {NULL, NULL},
};
