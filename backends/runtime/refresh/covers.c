/* Mounts masks in a sandbox that is running.
 *
 * In an overlay a mask lies on a name of the overlay's own, and stays whatever the host does. In a
 * bind mount it lies on the host's name, and the kernel detaches it when the host replaces that. */
#include "backends/api/classify.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/mount/calls.h"
#include "backends/runtime/mount/masks.h"
#include "backends/runtime/refresh/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* One mask in one view. */
struct cover {
    struct refresher *refresher;
    const struct view *view;
    const struct plan_mask *mask;
    const char *path;
    int original;     /* the host's file */
    struct stat info; /* of that, with the owner that the command sees */
};

static int open_shown(const struct view *view, const char *path)
{
    return fd_open_beneath(view->shown, path, O_PATH | O_NOFOLLOW);
}

static bool is_mount_root(int file)
{
    struct statx info;
    return statx(file, "", AT_EMPTY_PATH, 0, &info) == 0 &&
           (info.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/* `host` is the host's file at that path, or all zero. */
static bool is_stand_in(int shown, const struct stat *host)
{
    struct statfs system;
    struct stat info;
    return is_mount_root(shown) && fstatfs(shown, &system) == 0 && system.f_type == TMPFS_MAGIC &&
           fstat(shown, &info) == 0 && info.st_dev != host->st_dev;
}

static bool is_in_place(const struct cover *cover, int shown)
{
    struct statfs system;
    return cover->mask->kind == MASK_FREEZE
               ? fstatfs(shown, &system) == 0 && (system.f_flags & ST_RDONLY)
               : is_stand_in(shown, &cover->info);
}

static const char *text_of(const struct cover *cover)
{
    return mask_content(&cover->refresher->job->jail->identity, cover->mask, &cover->info);
}

/* A stub has the size and the time of its file, and a rewritten file most of its text. */
static bool is_up_to_date(const struct cover *cover, int shown)
{
    const struct stat *host = &cover->info;
    struct stat info;
    if (!cover->refresher->job->for_command || fstat(shown, &info) < 0 || !S_ISREG(info.st_mode) ||
        !S_ISREG(host->st_mode))
        return true;
    if (cover->mask->kind == MASK_STUB)
        return info.st_size == host->st_size && info.st_mtim.tv_sec == host->st_mtim.tv_sec &&
               info.st_mtim.tv_nsec == host->st_mtim.tv_nsec;
    auto_fd file = cover->mask->content ? open(fd_name(shown).path, O_RDONLY | O_CLOEXEC) : -1;
    return file < 0 || file_has_text(file, text_of(cover));
}

static bool attach(const struct cover *cover, int point)
{
    struct stat info;
    if (fstat(point, &info) < 0)
        return false;
    /* An overlay may still show a file where the host has a directory by now, or the reverse. */
    const bool fits = S_ISDIR(info.st_mode) == S_ISDIR(cover->info.st_mode);
    const bool freezes = cover->mask->kind == MASK_FREEZE;
    auto_fd tree = namespaces_make_stand_in(
        cover->refresher, fits || freezes ? cover->mask : &(struct plan_mask){.kind = MASK_HIDE},
        freezes ? point : cover->original, fits ? &cover->info : &info);
    return tree >= 0 && tree_attach(tree, point, "");
}

/* While the overlay caches that the name is absent, no command can open the host's file. So the
 * mask is mounted on an empty file of that name, which then leaves the upper directory. */
static bool attach_on_placeholder(const struct cover *cover)
{
    const struct view *view = cover->view;
    const char *name = path_name(cover->path);
    const bool is_directory = S_ISDIR(cover->info.st_mode);
    struct stat info;
    auto_fd parent = overlay_open_parent(cover->refresher, view, cover->path);
    const bool made = parent >= 0 && (is_directory ? mkdirat(parent, name, 0700)
                                                   : mknodat(parent, name, S_IFREG, 0)) == 0;
    auto_fd point = open_shown(view, cover->path);
    cover->refresher->misses_name |= point < 0;
    if (point < 0)
        return true;
    const bool attached = attach(cover, point);
    const int number = errno;
    auto_fd upper =
        fd_open_beneath(view->layer, path_parent(cover->refresher->arena, cover->path), O_PATH);
    if (made && fstatat(upper, name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
        (is_directory || (S_ISREG(info.st_mode) && info.st_size == 0)))
        unlinkat(upper, name, is_directory ? AT_REMOVEDIR : 0);
    errno = number;
    return attached;
}

static bool cover_in_overlay(const struct cover *cover)
{
    const struct view *view = cover->view;
    const struct plan_mask *mask = cover->mask;
    auto_fd shown = open_shown(view, cover->path);
    const bool is_absent = shown < 0 && errno == ENOENT;
    if (shown >= 0 && is_in_place(cover, shown))
        return is_up_to_date(cover, shown) || attach(cover, shown);
    if (mask->content && view->mount->kind == MOUNT_COW && S_ISREG(cover->info.st_mode) &&
        rewritten_update(cover->refresher, view, mask, cover->path, text_of(cover)))
        return true;
    if (!mask->content && overlay_has_own(cover->refresher, view, cover->path))
        return true;
    if (shown >= 0)
        return attach(cover, shown);
    return !is_absent || attach_on_placeholder(cover);
}

static void note_exposure(const struct cover *cover)
{
    struct refresher *refresher = cover->refresher;
    refresher->after->flags.was_exposed = true;
    refresher_notice(
        refresher,
        text_format(refresher->arena,
                    "the host replaced %s, which left it %s for a moment, so the "
                    "sandbox's processes were killed",
                    cover->mask->path, cover->mask->kind == MASK_FREEZE ? "writable" : "readable"),
        "without --write or --rw it stays protected, and `bx apply` takes changes out");
}

/* A running command may have written the file itself, and expect to read it. */
static void note_new_mask(const struct cover *cover)
{
    refresher_notice(cover->refresher,
                     text_format(cover->refresher->arena, "%s has appeared, and is hidden now",
                                 cover->mask->path),
                     "to show such files, start the sandbox with --hide '!PATTERN'");
}

static bool cover_in_bind(const struct cover *cover, const char *inside)
{
    struct refresher *refresher = cover->refresher;
    const struct refresh_job *job = refresher->job;
    const struct view *view = cover->view;
    const bool hides = cover->mask->kind != MASK_FREEZE && !cover->mask->files;
    const bool was_mounted = strings_contain(&job->before->mounted, inside);
    auto_fd shown = open_shown(view, cover->path);
    if (shown < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EACCES;
    const bool in_place = is_in_place(cover, shown);
    /* A running command may be making a repository, whose files it must be able to finish. */
    if (!in_place && !hides && !was_mounted && !job->for_command)
        return true;
    if (!strings_contain(&refresher->after->mounted, inside))
        vector_push(refresher->arena, &refresher->after->mounted, inside);
    if (in_place && is_up_to_date(cover, shown))
        return true;
    if (was_mounted && job->is_occupied && !cover->mask->files && !is_mount_root(shown))
        note_exposure(cover);
    else if (!was_mounted && !job->for_command && cover->mask->kind != MASK_REPLACE)
        note_new_mask(cover);
    fd_close(&shown);
    return (view->mount->kind != MOUNT_RW || mask_bind_parents(view->shown, cover->path)) &&
           (shown = open_shown(view, cover->path)) >= 0 && attach(cover, shown);
}

static bool add_cover(struct refresher *refresher, const struct view *view,
                      const struct plan_mask *mask, const char *path)
{
    const struct refresh_job *job = refresher->job;
    const char *inside = path_join(refresher->arena, view->target, path);
    auto_fd original = fd_open_beneath(view->host, path, O_PATH | O_NOFOLLOW);
    struct cover cover = {refresher, view, mask, path, original};
    if (original < 0 || fstat(original, &cover.info) < 0) {
        const bool is_missing = errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
        const bool is_closed = errno == EACCES;
        if (is_missing && mask->creates && view->layer >= 0 && view->mount->kind == MOUNT_COW)
            rewritten_create(refresher, view, mask, path);
        /* An editor may have moved it aside, and be about to save the new version. */
        if (job->is_occupied && strings_contain(&job->before->mounted, inside))
            vector_push(refresher->arena, &refresher->after->mounted, inside);
        return is_missing || is_closed;
    }
    if (view->mount->as_owner && cover.info.st_uid == view->mount->info.st_uid)
        cover.info.st_uid = job->jail->identity.host_uid;
    if (mask->files && !S_ISDIR(cover.info.st_mode))
        return true;
    /* If the host has removed the file meanwhile, an event follows. */
    return (view->upper ? cover_in_overlay(&cover) : cover_in_bind(&cover, inside)) ||
           errno == ENOENT;
}

/* Whether no other mask takes its place, or that of a directory above it. */
static bool is_outermost(const struct plan *plan, const struct view *view,
                         const struct plan_mask *mask)
{
    for_each (other, &plan->masks) {
        const char *below = other->kind == MASK_FREEZE ? NULL : path_below(mask->path, other->path);
        if (below && mask_within(other, view->mount) &&
            (*below || other->kind > mask->kind || (other->kind == mask->kind && other > mask)))
            return false;
    }
    return true;
}

bool covers_add(struct refresher *refresher, const struct view *view)
{
    for (enum mask_kind kind = MASK_KINDS; kind-- > 0;) {
        for_each (mask, &refresher->plan.masks) {
            const char *path = mask->kind == kind ? view_path_of(refresher, view, mask) : NULL;
            if (!path || !is_outermost(&refresher->plan, view, mask) ||
                add_cover(refresher, view, mask, path))
                continue;
            error_set_errno(refresher->error, "cannot protect %s", mask->path);
            return fail_advising(refresher->error, "move it out of what the sandbox is granted");
        }
    }
    return true;
}

bool covers_has_stand_in(const struct view *view, const char *path)
{
    struct stat host = {0};
    auto_fd shown = open_shown(view, path);
    stat_beneath(view->host, path, &host);
    return shown >= 0 && is_stand_in(shown, &host);
}
