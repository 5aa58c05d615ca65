/* The rest of what comes out of a sandbox, a pool or a project. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/microvm/tunnel/tunnel.h"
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

void fuzz_tunnel(struct arena *arena, const char *bytes, size_t size)
{
    struct tunnel *tunnel = arena_alloc(arena, sizeof *tunnel);
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0 &&
            fd_write_all(ends[1], bytes, size));
    wire_open(&tunnel->wire, arena, ends[0]);
    tunnel_add(tunnel, 1, TUNNEL_PLAIN, open("/dev/null", O_RDONLY | O_CLOEXEC),
               open("/dev/null", O_WRONLY | O_CLOEXEC));
    for (int round = 0; round < 3; round++) {
        tunnel_wait(tunnel, &(struct pollfd){-1, 0, 0}, 1, clock_now());
        for (struct frame frame; tunnel_next(tunnel, &frame);)
            REQUIRE(frame.type < FRAME_TYPES && frame.length <= LARGEST_FRAME &&
                    text_copy(arena, frame.bytes, frame.length));
    }
    for (struct tunnel_stream *stream = tunnel->streams; stream < tunnel->streams + tunnel->count;
         stream++) {
        free(stream->pending);
        fd_close(&stream->from);
        fd_close(&stream->to);
    }
    close(ends[0]);
    close(ends[1]);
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
