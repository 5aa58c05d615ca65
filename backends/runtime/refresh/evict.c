/* Empties a guest's cache of files, which keeps them open on the host and so in an overlay's cache.
 *
 * gVisor has no call for that. It keeps the files that were used last, for each of its mounts. So
 * its init is made to look up more than that many new ones, in a directory that covers a stale one
 * for the time. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/mount/calls.h"
#include "backends/runtime/refresh/internal.h"

#include <fcntl.h>
#include <unistd.h>

/* The guest closes the files that it has evicted in batches, each smaller than this. */
enum { LARGEST_BATCH = 128 };
enum { MOST_ROUNDS = 16 };

#define LONGEST_EVICTION (10 * SECOND)

static void have_looked_up(int guest, const char *directory, unsigned count)
{
    int ends[2];
    int handles[HANDLE_COUNT];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    auto_fd done = ends[0];
    const struct packed path = pack_from_bytes(directory, strlen(directory));
    channel_no_handles(handles);
    handles[STDOUT_FILENO] = ends[1];
    handles[HANDLE_DATA] = path.file;
    channel_send_handles(
        guest, &(struct message){.type = ORDER_LOOK_UP, .number = (int)count, .count = path.size},
        handles);
    channel_close_handles(handles);
    fd_poll(&(struct pollfd){done, POLLIN, 0}, 1, clock_now() + LONGEST_EVICTION);
}

/* Counts the engine's descriptors for what lies in the directories, below the guest's `target`. */
static size_t count_open(const struct refresher *refresher, const char *target,
                         const struct strings *directories)
{
    const struct strings in_use = in_use_list(refresher);
    struct strings paths = {0};
    size_t count = 0;
    in_use_select(refresher->arena, &in_use, target, &paths);
    for_each (path, &paths)
        count += path_is_below_any(*path, directories);
    return count;
}

static void evict_once(const struct refresher *refresher, const struct view *view,
                       const char *target, const char *covered)
{
    struct arena *arena = refresher->arena;
    const unsigned names = refresher->job->jail->engine.cached_files + LARGEST_BATCH;
    auto_fd parent = fd_open_beneath(view->shown, path_parent(arena, covered), O_PATH);
    auto_fd point = fd_open_beneath(parent, path_name(covered), O_PATH | O_DIRECTORY);
    auto_fd filler = point < 0 ? -1 : namespaces_make_filler(refresher, names);
    if (filler < 0 || !tree_attach(filler, point, ""))
        return;
    have_looked_up(refresher->job->guest, path_join(arena, target, covered), names);
    tree_detach(parent, path_name(covered));
}

void evict_guest_cache(struct refresher *refresher, const struct view *view,
                       const struct strings *directories)
{
    const char *const targets[] = {view->target, view_alias(refresher, view)};
    if (refresher->job->jail->engine.cached_files == 0 || directories->count == 0)
        return;
    for_each_in (target, targets) {
        /* A directory enters the cache when its last file leaves it, so each level takes a round.
         */
        size_t open = *target ? count_open(refresher, *target, directories) : 0;
        for (int round = 0; open > 0 && round < MOST_ROUNDS; round++) {
            evict_once(refresher, view, *target, directories->items[0]);
            const size_t left = count_open(refresher, *target, directories);
            open = left < open ? left : 0;
        }
    }
}
