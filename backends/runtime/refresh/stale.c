/* Drops the names that a remount leaves in an overlay's cache: those that a process, a guest's
 * cache or a mask is using. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/refresh/internal.h"

#include <unistd.h>

enum { MOST_NAMED = 5, COMPARISONS = 3, TRIES = 16, PAUSE_US = 100 };

/* Returns the paths that may be stale, and the directories above them, each once and from the top.
 */
static struct strings list_suspects(const struct refresher *refresher, const struct view *view,
                                    const struct strings *in_use)
{
    struct arena *arena = refresher->arena;
    struct strings paths = {0};
    struct strings unique = {0};
    const char *alias = view_alias(refresher, view);
    in_use_select(arena, in_use, view->target, &paths);
    if (alias)
        in_use_select(arena, in_use, alias, &paths);
    for_each (changed, &refresher->job->changes.paths)
        if (files_may_be_in_use(refresher) && path_below(*changed, view->source))
            vector_push(arena, &paths, path_below(*changed, view->source));
    for_each (mask, &refresher->plan.masks)
        if (mask->kind != MASK_FREEZE && view_path_of(refresher, view, mask))
            vector_push(arena, &paths, path_parent(arena, view_path_of(refresher, view, mask)));
    for_each (mount, &refresher->plan.mounts)
        if (mount > view->mount && path_below(mount->target, view->target))
            vector_push(arena, &paths, path_parent(arena, path_below(mount->target, view->target)));
    for (size_t i = 0, count = paths.count; i < count; i++)
        for (const char *above = paths.items[i]; *above;)
            vector_push(arena, &paths, above = path_parent(arena, above));
    strings_sort(&paths);
    for_each (path, &paths)
        if ((path == paths.items || !text_equal(path[-1], *path)) &&
            (**path || files_may_be_in_use(refresher)))
            vector_push(arena, &unique, *path);
    return unique;
}

/* A command or the host may change the directory during one comparison. */
static bool stays_stale(const struct refresher *refresher, const struct view *view,
                        const char *path)
{
    for (int i = 0; i < COMPARISONS; i++)
        if (!file_is_stale(refresher, view, path) && !listing_is_stale(refresher, view, path))
            return false;
    return true;
}

bool path_is_below_any(const char *path, const struct strings *directories)
{
    for_each (directory, directories)
        if (**directory && path_below(path, *directory))
            return true;
    return false;
}

static bool is_merged(const struct refresher *refresher, const struct view *view, const char *path)
{
    struct stat info;
    return stat_beneath(view->layer, path, &info) || layers_of_mount(&refresher->plan, view->mount);
}

/* Returns the paths that are still stale. No write can drop a directory that the host has replaced.
 */
static struct strings forget(struct refresher *refresher, const struct view *view,
                             const struct strings *suspects)
{
    struct strings left = {0};
    for_each (path, suspects) {
        if (path_is_below_any(*path, &left))
            continue;
        if (file_is_stale(refresher, view, *path))
            overlay_forget_file(refresher, view, *path);
        else if (!listing_is_stale(refresher, view, *path))
            continue;
        else if (is_merged(refresher, view, *path))
            overlay_forget_listing(refresher, view, *path);
        if (stays_stale(refresher, view, *path))
            vector_push(refresher->arena, &left, *path);
    }
    return left;
}

/* Lets go of what bx and the guest hold in the stale directories. */
static void release(struct refresher *refresher, const struct view *view,
                    const struct strings *left)
{
    const struct refresh_job *job = refresher->job;
    struct strings directories = {0};
    struct stat info;
    for_each (path, left) {
        if (!**path || !stat_beneath(view->bare, *path, &info) || !S_ISDIR(info.st_mode))
            continue;
        vector_push(refresher->arena, &directories, *path);
        if (job->is_quiet)
            uncover_below(refresher, view, *path);
    }
    evict_guest_cache(refresher, view, &directories);
}

/* Most files are open only for a moment. Forgetting one makes it absent for an instant, so further
 * remounts are tried first. A guest's cache would outlast them. */
static void await_release(const struct refresher *refresher, const struct view *view,
                          const struct strings *suspects)
{
    int tries =
        refresher->job->is_occupied && !refresher->job->jail->engine.cached_files ? TRIES : 0;
    for_each (path, suspects) {
        for (; tries > 0 && file_is_stale(refresher, view, *path); tries--) {
            usleep(PAUSE_US);
            overlay_remount(view);
        }
    }
}

void stale_drop(struct refresher *refresher, const struct view *view, const struct strings *in_use)
{
    const struct strings suspects = list_suspects(refresher, view, in_use);
    await_release(refresher, view, &suspects);
    struct strings left = forget(refresher, view, &suspects);
    if (left.count > 0) {
        release(refresher, view, &left);
        overlay_remount(view);
        left = forget(refresher, view, &suspects);
    }
    /* A process may have let go of a name since the first remount. */
    if (suspects.count > 0)
        overlay_remount(view);
    refresher->after->flags.has_stale |= left.count > 0;
    for (size_t i = 0; i < left.count && i < MOST_NAMED; i++)
        refresher_notice(refresher,
                         text_format(refresher->arena,
                                     "the sandbox keeps the old %s, which the host has replaced "
                                     "while it is in use",
                                     path_join(refresher->arena, view->source, left.items[i])),
                         "it follows the host again once no process is in it or has it open");
}
