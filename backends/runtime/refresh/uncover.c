/* Removes masks from a sandbox that is running. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/mount/calls.h"
#include "backends/runtime/mount/masks.h"
#include "backends/runtime/refresh/internal.h"

#include <fcntl.h>

/* A grant that is mounted at or below the path would go with the mask. */
static bool holds_grant(const struct plan *plan, const char *inside)
{
    for_each (mount, &plan->mounts)
        if (path_below(mount->target, inside))
            return true;
    return false;
}

static void remove_cover(struct refresher *refresher, const struct view *view, const char *path)
{
    auto_fd parent = fd_open_beneath(view->shown, path_parent(refresher->arena, path), O_PATH);
    if (holds_grant(&refresher->plan, path_join(refresher->arena, view->target, path)))
        return;
    while (covers_has_stand_in(view, path) && tree_detach(parent, path_name(path)))
        continue;
}

/* Whether what lies under the mask is empty, or the host's file of today, which needs no mask. */
static bool covers_nothing_secret(const struct view *view, const char *path)
{
    struct stat host;
    struct stat under;
    if (!stat_beneath(view->host, path, &host) || !S_ISREG(host.st_mode))
        return false;
    return !view->upper || (stat_beneath(view->bare, path, &under) && S_ISREG(under.st_mode) &&
                            (under.st_size == 0 || sandbox_fs_host_inode(under.st_ino) ==
                                                       sandbox_fs_host_inode(host.st_ino)));
}

/* Returns whether the mask is gone from every view. */
static bool remove_spare(struct refresher *refresher, const struct plan_mask *mask)
{
    const struct refresh_job *job = refresher->job;
    bool gone = true;
    bool waits = false;
    for_each (view, job->views) {
        const char *path = view_path_of(refresher, view, mask);
        /* The file in the upper directory stays, and must not be taken for the command's change. */
        if (path_below(mask->path, view->source) &&
            (view->host < 0 || (mask->content && view->mount->kind == MOUNT_COW)))
            gone = false;
        else if (path && (job->is_quiet || (job->for_command && covers_nothing_secret(view, path))))
            remove_cover(refresher, view, path);
        else if (path)
            waits = true;
    }
    refresher->after->flags.has_spare_mask |= waits;
    return gone && !waits;
}

static bool has_mask_at(const struct plan *plan, const struct plan_mask *wanted)
{
    for_each (mask, &plan->masks)
        if (text_equal(mask->path, wanted->path) &&
            (mask->kind != MASK_FREEZE || wanted->kind == MASK_FREEZE))
            return true;
    return false;
}

static bool is_in_copy(const struct refresher *refresher, const struct plan_mask *mask)
{
    for_each (mount, &refresher->plan.mounts) {
        bool is_copy = false;
        auto_fd layer = mask_within(mask, mount)
                            ? sandbox_fs_open_layer(&refresher->job->jail->fs, mount, &is_copy)
                            : -1;
        if (is_copy)
            return true;
    }
    return false;
}

void uncover_spare(struct refresher *refresher)
{
    const struct refresh_job *job = refresher->job;
    struct plan *plan = &refresher->plan;
    struct plan_masks masks = {0};
    /* A frozen path that the host has removed is frozen again when it comes back. */
    for_each (mask, &job->before->masks)
        if (!has_mask_at(plan, mask) &&
            (mask->kind == MASK_FREEZE
                 ? job->is_occupied
                 : is_in_copy(refresher, mask) || !remove_spare(refresher, mask)))
            vector_push(refresher->arena, &masks, *mask);
    plan->found_masks += masks.count;
    for_each (mask, &plan->masks)
        vector_push(refresher->arena, &masks, *mask);
    plan->masks = masks;
}

void uncover_below(struct refresher *refresher, const struct view *view, const char *path)
{
    for_each (mask, &refresher->plan.masks) {
        const char *covered = view_path_of(refresher, view, mask);
        if (covered && *path && path_below(covered, path))
            remove_cover(refresher, view, covered);
    }
}
