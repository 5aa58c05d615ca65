/* One refresh, in the order that refresh.h gives. */
#include "backends/api/classify.h"
#include "backends/api/planner.h"
#include "backends/base/path.h"
#include "backends/runtime/mount/masks.h"
#include "backends/runtime/refresh/internal.h"
#include "backends/runtime/refresh/watch.h"

void refresher_notice(struct refresher *refresher, const char *what, const char *hint)
{
    struct strings *notices = &refresher->after->notices;
    if (strings_contain(notices, what))
        return;
    vector_push(refresher->arena, notices, what);
    vector_push(refresher->arena, notices, hint);
}

static void watch_directory(struct plan_observer *observer, const char *directory)
{
    struct refresher *refresher = (struct refresher *)observer;
    refresher->after->flags.watches_masks &= watch_for_masks(refresher->job->inotify, directory);
}

/* The host detaches a mask by replacing its file, or a directory above that. */
static void watch_above_masks(struct refresher *refresher)
{
    const char *last = "";
    for_each (view, refresher->job->views) {
        for_each (mask, &refresher->plan.masks) {
            const char *at = path_parent(refresher->arena, mask->path);
            if (!mask_within(mask, view->mount) || text_equal(at, last))
                continue;
            for (last = at; at[1] && path_below(at, view->source);
                 at = path_parent(refresher->arena, at))
                watch_directory(&refresher->observer, at);
        }
    }
}

static bool renew_masks(struct refresher *refresher)
{
    refresher->after->flags.watches_masks = refresher->job->inotify >= 0;
    refresher->plan.observer = &refresher->observer;
    watch_above_masks(refresher);
    if (!plan_renew_masks(&refresher->plan, refresher->error))
        return false;
    watch_above_masks(refresher);
    return true;
}

/* A remount can bring a file into view that was there before, so an overlay is always checked. */
static bool add_covers(struct refresher *refresher)
{
    for_each (view, refresher->job->views)
        if ((refresher->job->renews_masks || view->upper) && !covers_add(refresher, view))
            return false;
    return true;
}

static void note_shadowed(struct refresher *refresher, const struct view *view)
{
    struct stat info;
    for_each (changed, &refresher->job->changes.paths) {
        const char *path = path_below(*changed, view->source);
        if (path && view->layer >= 0 &&
            (stat_beneath(view->layer, path, &info) ||
             layers_cover(&refresher->plan, view->mount, path)))
            vector_push(refresher->arena, &refresher->after->shadowed, *changed);
    }
}

static bool drop_cached_names(struct refresher *refresher)
{
    const struct refresh_job *job = refresher->job;
    const struct strings in_use = job->for_command && job->views->has_overlay &&
                                          files_may_be_in_use(refresher) &&
                                          !job->changes.is_complete
                                      ? in_use_list(refresher)
                                      : (struct strings){0};
    /* Running commands are safer while the overlays remember which names were absent. */
    if (!job->for_command && !refresher->misses_name)
        return true;
    for_each (view, job->views) {
        if (view->bare < 0)
            continue;
        note_shadowed(refresher, view);
        if (job->for_command)
            overlay_prune(refresher, view);
        if (!overlay_remount(view))
            return fail_errno(refresher->error, "cannot remount the overlay of %s", view->source);
        if (job->for_command)
            stale_drop(refresher, view, &in_use);
    }
    return true;
}

static bool refresh(struct refresher *refresher)
{
    const struct refresh_job *job = refresher->job;
    if (job->renews_masks && !renew_masks(refresher))
        return false;
    views_check_single_files(refresher);
    if (!namespaces_enter_sandbox(refresher))
        return false;
    for_each (view, job->views)
        if (!view_prepare(refresher, view))
            return false;
    if (job->renews_masks)
        uncover_spare(refresher);
    refresher->after->masks = refresher->plan.masks;
    refresher->after->flags.found_masks = refresher->plan.found_masks;
    return add_covers(refresher) && drop_cached_names(refresher) && add_covers(refresher);
}

void refresh_run(const struct refresh_job *job, struct refresh_state *after)
{
    const struct refresh_state *before = job->before;
    *after = (struct refresh_state){
        .flags = {.found_masks = before->flags.found_masks,
                  .watches_masks = before->flags.watches_masks,
                  .has_stale = before->flags.has_stale && !job->for_command,
                  .has_spare_mask = before->flags.has_spare_mask && !job->renews_masks},
        .masks = before->masks,
        .mounted = job->renews_masks ? (struct strings){0} : before->mounted,
        .copied_up = before->copied_up};
    struct refresher refresher = {.observer.reads = watch_directory,
                                  .job = job,
                                  .after = after,
                                  .arena = &after->arena,
                                  .plan = plan_duplicate(job->jail->fs.plan),
                                  .error = &after->flags.error,
                                  .host_root = -1,
                                  .staging_namespace = -1,
                                  .staging = -1};
    after->flags.failed = !refresh(&refresher);
}
