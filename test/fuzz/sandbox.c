/* The rest of what comes out of a sandbox, a pool or a project. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/microvm/bridge/bridge.h"
#include "backends/runtime/guest/config.h"
#include "backends/runtime/init/process.h"
#include "backends/runtime/plan/git/config.h"
#include "backends/runtime/pool/internal.h"
#include "cli/store/changes/kept.h"
#include "cli/store/files/item.h"
#include "test/fuzz/fuzz.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

void fuzz_guest(struct arena *arena, const char *bytes, size_t size)
{
    struct message message;
    struct process process;
    struct guest_config config;
    channel_parse(&message, bytes, size);
    REQUIRE(strlen(message.first) < sizeof message.first &&
            strlen(message.second) < sizeof message.second);
    if (process_parse(&process, bytes, size, arena, &(struct error){0}))
        for_each (word, &process.argv)
            REQUIRE(*word + strlen(*word) <= bytes + size);
    if (guest_config_parse(&config, bytes, size, arena, &(struct error){0}))
        for_each (word, &config.writable)
            REQUIRE(*word + strlen(*word) <= bytes + size);
}

/* Takes the guest's reports as the bridge does, and counts those of an end that it passes on. */
static int take_reports(struct bridge *bridge, int monitor, struct arena *arena)
{
    struct message report;
    int finished = 0;
    tunnel_wait(&bridge->tunnel, &(struct pollfd){-1, 0, 0}, 1, clock_now());
    for (struct frame frame; tunnel_next(&bridge->tunnel, &frame);) {
        REQUIRE(frame.type < FRAME_TYPES && frame.length <= LARGEST_FRAME &&
                text_copy(arena, frame.bytes, frame.length));
        if (frame.type == FRAME_MESSAGE && channel_parse(&report, frame.bytes, frame.length))
            bridge_take_report(bridge, &report);
    }
    bridge_release_reports(bridge);
    while (channel_receive(monitor, &report, NULL) > 0) {
        REQUIRE(report.type != REPORT_FINISHED ||
                (report.command == 1 && tunnel_output_state(&bridge->tunnel, 1) == OUTPUT_WRITTEN));
        finished += report.type == REPORT_FINISHED;
    }
    return finished;
}

/* The input is what a guest sends to a bridge that has ordered one command, with a stream of each
 * of the bridge's modes. */
void fuzz_tunnel(struct arena *arena, const char *bytes, size_t size)
{
    static const enum tunnel_mode modes[] = {TUNNEL_PEEKS, TUNNEL_PLAIN, TUNNEL_PLAIN,
                                             TUNNEL_TERMINAL};
    struct bridge *bridge = arena_alloc(arena, sizeof *bridge);
    int wire[2];
    int channel[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, wire) == 0 &&
            socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, channel) == 0 &&
            fd_write_all(wire[1], bytes, size));
    bridge->guest.channel = channel[0];
    wire_open(&bridge->tunnel.wire, arena, wire[0]);
    bridge_note_order(bridge, &(struct message){.type = ORDER_EXEC, .command = 1});
    for (int stream = 0; stream < STREAMS_EACH; stream++)
        tunnel_add_duplex(&bridge->tunnel, tunnel_id(1, stream), modes[stream],
                          open("/dev/null", O_RDWR | O_CLOEXEC));
    int finished = 0;
    for (int round = 0; round < 3; round++)
        finished += take_reports(bridge, channel[1], arena);
    REQUIRE(finished + (bridge->commands != NULL) <= 1);
    if (bridge->commands) {
        struct arena own = bridge->commands->arena;
        arena_free(&own);
    }
    for_each (stream, &bridge->tunnel.streams) {
        free(stream->pending);
        fd_close(&stream->from);
        fd_close(&stream->to);
    }
    for (int end = 0; end < 2; end++) {
        close(wire[end]);
        close(channel[end]);
    }
}

void fuzz_pool(struct arena *arena, const char *bytes, size_t size)
{
    struct pool_request request;
    struct pool_state state;
    if (pool_parse_request(&request, bytes, (ssize_t)size))
        REQUIRE(request.type != ASK_RESIZE || request.size <= LARGEST_POOL);
    if (pool_parse_state(&state, bytes, (ssize_t)size))
        REQUIRE(strlen(text_format(arena, "%s%s%s", state.shape, state.failure, state.build)) <
                sizeof state);
}

/* An entry's path, and after a NUL its link. Neither may lead out of /top. */
void fuzz_archive(struct arena *arena, const char *bytes, size_t size)
{
    const char *path = item_clean_path(arena, bytes);
    const char *link = bytes + strlen(bytes) + (strlen(bytes) < size);
    if (!path)
        return;
    const char *placed = path_clean(arena, text_format(arena, "/top/%s", path));
    REQUIRE(text_equal(placed, path_join(arena, "/top", path)));
    REQUIRE(
        !*path || !item_link_stays_inside(path, link) ||
        path_below(path_clean(arena, path_join(arena, path_parent(arena, placed), link)), "/top"));
}

/* No text in a value can become an entry of its own. */
void fuzz_git(struct arena *arena, const char *bytes, size_t size)
{
    struct git_entries entries = git_config_parse(arena, text_copy(arena, bytes, size));
    git_strip_credentials(arena, &entries);
    struct git_entries again = git_config_parse(arena, git_config_format(arena, &entries));
    REQUIRE(again.count == entries.count);
}

/* The input's halves are the index before and after. */
void fuzz_index(struct arena *arena, const char *bytes, size_t size)
{
    auto_fd before = memfd_create("before", 0);
    auto_fd after = memfd_create("after", 0);
    REQUIRE(pwrite(before, bytes, size / 2, 0) >= 0 &&
            pwrite(after, bytes + size / 2, size / 2, 0) >= 0);
    bool same = same_git_index(before, after);
    REQUIRE(same == same_git_index(after, before));
}
