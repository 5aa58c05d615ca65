/* Reads inotify's events. */
#include "backends/runtime/refresh/watch.h"

#include "backends/base/path.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/inotify.h>
#include <unistd.h>

/* With more events than this, a refresh asks which files are in use instead. */
enum { MOST_EVENT_BYTES = 32 << 10, MOST_READS = 256 };

#define GIT_NAMES ".git config config.worktree hooks commondir gitdir"

bool watch_for_masks(int inotify, const char *directory)
{
    const uint32_t events = WATCH_NAMES | IN_MOVE_SELF | IN_DELETE_SELF;
    if (inotify_add_watch(inotify, directory, events) >= 0)
        return watch_is_reliable(directory);
    return errno == ENOENT || errno == ENOTDIR || errno == EACCES;
}

/* Goes by the name alone, in whichever directory. */
static bool may_need_mask(const struct plan *plan, const char *name)
{
    for_each (pattern, &plan->policy->hide)
        if (**pattern != '!' &&
            (text_ends_with(*pattern, "/") || fnmatch(path_name(*pattern), name, 0) == 0))
            return true;
    for_each (bound, &plan->bounds)
        if (may_need_mask(bound->plan, name))
            return true;
    for_each (mask, &plan->masks)
        if (text_equal(path_name(mask->path), name))
            return true;
    return text_in_list(name, GIT_NAMES, ' ');
}

static void take_event(struct watch *watch, const struct plan *plan,
                       const struct inotify_event *event)
{
    const bool adds_directory = (event->mask & IN_Q_OVERFLOW) ||
                                ((event->mask & IN_ISDIR) && (event->mask & (IN_CREATE | IN_MOVE)));
    const size_t size = sizeof *event + event->len;
    watch->has_changed = true;
    watch->has_new_directory |= adds_directory;
    if (adds_directory && watch->trees == TREES_WATCHED)
        watch->trees = TREES_UNWATCHED;
    watch->is_urgent = watch->is_urgent || adds_directory || (event->mask & IN_MOVE_SELF) ||
                       (event->len > 0 && may_need_mask(plan, event->name));
    const bool fits = watch->events.length + size <= MOST_EVENT_BYTES;
    watch->has_lost_events |= adds_directory || !fits;
    watch->events.arena = &watch->arena;
    if (fits && event->len > 0)
        builder_append(&watch->events, (const char *)event, size);
}

void watch_read(struct watch *watch, const struct plan *plan)
{
    _Alignas(struct inotify_event) char bytes[8192];
    for (int reads = 0; watch->inotify >= 0; reads++) {
        const ssize_t got = read(watch->inotify, bytes, sizeof bytes);
        if (got <= 0)
            return;
        for (const char *at = bytes; at < bytes + got;) {
            const struct inotify_event *event = (const struct inotify_event *)at;
            take_event(watch, plan, event);
            at += sizeof *event + event->len;
        }
        /* The host may raise events as fast as they are read. */
        if (reads == MOST_READS) {
            take_event(watch, plan, &(struct inotify_event){.mask = IN_Q_OVERFLOW});
            return;
        }
    }
}

void watch_clear(struct watch *watch)
{
    arena_free(&watch->arena);
    watch->events = (struct builder){0};
    watch->has_changed = watch->is_urgent = false;
    watch->has_lost_events = watch->trees != TREES_WATCHED;
}

struct host_changes watch_changes(const struct watch *watch, struct arena *arena)
{
    struct host_changes changes = {0};
    struct strings directories = {0};
    struct pack table = {&(uint64_t){0}, sizeof(uint64_t), .lists = {&directories}};
    if (watch->table < 0 || !pack_load(&table, watch->table, arena))
        return changes;
    const int *descriptors = table.blob;
    for (size_t at = 0; at < watch->events.length;) {
        const struct inotify_event *event = (const struct inotify_event *)(watch->events.data + at);
        for (size_t i = 0; i < directories.count; i++)
            if (descriptors[i] == event->wd)
                vector_push(arena, &changes.paths,
                            path_join(arena, directories.items[i], event->name));
        at += sizeof *event + event->len;
    }
    changes.is_complete = watch->trees == TREES_WATCHED && !watch->has_lost_events;
    return changes;
}
