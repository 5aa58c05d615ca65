/* Finds the mounts that a refresh looks after, and checks that the host still has their sources. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/mount/calls.h"
#include "backends/runtime/mount/masks.h"
#include "backends/runtime/refresh/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_on_top(const struct plan *plan, const struct plan_mount *mount, const char *inside)
{
    auto_arena arena = {0};
    return plan_mount_at(plan, &arena, inside, &(const char *){NULL}) == mount;
}

static bool add_view(struct views *views, const struct jail *jail, const struct plan_mount *mount,
                     const char *source, const char *upper, struct error *error)
{
    const char *target = path_join(jail->arena, mount->target, path_below(source, mount->source));
    struct statfs system;
    if (!is_on_top(jail->plan, mount, target))
        return true;
    auto_fd shown = fd_open(jail->fs.root, target, O_PATH | O_DIRECTORY,
                            RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
    /* A part of a grant may be hidden, or closed to the command. */
    if (shown < 0 && !text_equal(source, mount->source))
        return true;
    if (shown < 0 || fstatfs(shown, &system) < 0)
        return fail_errno(error, "cannot open %s in the sandbox", target);
    if (upper && system.f_type != OVERLAYFS_SUPER_MAGIC)
        return true;
    vector_push(jail->arena, views, {mount, source, target, upper, fd_take(&shown), -1, -1, -1});
    views->has_overlay |= upper != NULL;
    return true;
}

static bool is_single_file(const struct plan_mount *mount)
{
    return mount->searched && S_ISREG(mount->info.st_mode);
}

bool views_open(struct views *views, const struct jail *jail, struct error *error)
{
    const struct plan *plan = jail->plan;
    for_each (mount, &plan->mounts) {
        bool is_copy = false;
        bool is_overlay = false;
        views->has_single_file |= is_single_file(mount);
        if (!mount_can_get_masks(plan, mount))
            continue;
        auto_fd layer = sandbox_fs_open_layer(&jail->fs, mount, &is_copy);
        for_each (overlay, &jail->mounts.overlays) {
            if (is_copy || plan->mounts.items + overlay->mount != mount)
                continue;
            is_overlay |= text_equal(overlay->source, mount->source);
            if (!add_view(views, jail, mount, overlay->source, overlay->upper, error))
                return false;
        }
        if (!is_copy && !is_overlay && !add_view(views, jail, mount, mount->source, NULL, error))
            return false;
    }
    return true;
}

void views_close(struct views *views)
{
    for_each (view, views)
        fd_close(&view->shown);
}

static bool is_removed(const struct view *view)
{
    char entries[1024];
    auto_fd directory = openat(view->shown, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (directory < 0 || syscall(SYS_getdents64, directory, entries, sizeof entries) < 0) &&
           errno == ENOENT;
}

/* The host can go on saving secrets in a directory that it has moved, where bx would not find them.
 */
static bool accept_lost_source(struct refresher *refresher, const struct view *view)
{
    const struct plan_mount *mount = view->mount;
    if ((mount->workspace || mount->git_dir || mount->kind == MOUNT_RW) && !is_removed(view)) {
        error_set(refresher->error, "%s has been moved or replaced on the host", view->source);
        return fail_advising(refresher->error,
                             "move it back, or start another sandbox; `bx stop` keeps the changes");
    }
    refresher_notice(refresher,
                     text_format(refresher->arena,
                                 "the sandbox no longer follows %s, which the host has removed or "
                                 "replaced",
                                 view->source),
                     "start another sandbox, or grant the directory above it");
    return true;
}

bool view_prepare(struct refresher *refresher, struct view *view)
{
    struct stat info;
    auto_fd host = fd_open(AT_FDCWD, view->source, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (host < 0 || fstat(host, &info) < 0 ||
        (text_equal(view->source, view->mount->source) &&
         (!same_file(&info, &view->mount->info) || is_removed(view))))
        return accept_lost_source(refresher, view);
    view->host = fd_take(&host);
    if (!view->upper)
        return true;
    return ((view->bare = tree_clone_alone(view->shown)) >= 0 &&
            (!*view->upper || (tree_allow_writes(view->bare) &&
                               (view->layer = fd_open_beneath(refresher->job->jail->fs.disk,
                                                              view->upper, O_PATH)) >= 0))) ||
           fail_errno(refresher->error, "cannot open the overlay of %s", view->source);
}

void views_check_single_files(struct refresher *refresher)
{
    struct stat info;
    for_each (mount, &refresher->plan.mounts) {
        if (!is_single_file(mount))
            continue;
        plan_will_read(&refresher->plan, path_parent(refresher->arena, mount->source));
        if (lstat(mount->source, &info) < 0 || !same_file(&info, &mount->info))
            refresher_notice(refresher,
                             text_format(refresher->arena,
                                         "the sandbox keeps the old %s, which the host has removed "
                                         "or replaced",
                                         mount->source),
                             "to follow a file that is saved by renaming, grant its directory");
    }
}

const char *view_path_of(const struct refresher *refresher, const struct view *view,
                         const struct plan_mask *mask)
{
    const char *path = mask_within(mask, view->mount) ? path_below(mask->path, view->source) : NULL;
    if (!path || !*path || view->host < 0 ||
        !is_on_top(&refresher->plan, view->mount, path_join(refresher->arena, view->target, path)))
        return NULL;
    for_each (part, refresher->job->views) {
        const char *in_part = path_below(mask->path, part->source);
        if (part != view && part->mount == view->mount && in_part && *in_part &&
            strlen(in_part) < strlen(path))
            return NULL;
    }
    return path;
}

bool stat_beneath(int directory, const char *path, struct stat *info)
{
    auto_fd file = fd_open_beneath(directory, path, O_PATH | O_NOFOLLOW);
    return file >= 0 && fstat(file, info) == 0;
}

const char *view_alias(const struct refresher *refresher, const struct view *view)
{
    const struct plan *plan = &refresher->plan;
    const char *in_work = plan->aliased ? path_below(view->target, WORK_DIRECTORY) : NULL;
    return in_work ? path_join(refresher->arena, plan->workspace, in_work) : NULL;
}
