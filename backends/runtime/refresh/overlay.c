/* Makes an overlay look at its lower directory again.
 *
 * overlayfs caches each name that it has looked up, and the list of each merged directory that is
 * open. It expects nobody else to change the lower directory, so it never checks them. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/mount/calls.h"
#include "backends/runtime/refresh/internal.h"

#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

bool overlay_remount(const struct view *view)
{
    return tree_remount(view->shown, !*view->upper);
}

static bool is_opaque(const struct refresher *refresher, int directory)
{
    char mark = 0;
    getxattr(fd_name(directory).path, refresher->job->jail->fs.opaque_attribute, &mark, 1);
    return mark == 'y';
}

bool overlay_has_own(const struct refresher *refresher, const struct view *view, const char *path)
{
    auto_arena arena = {0};
    struct stat info;
    for (const char *at = path; view->layer >= 0 && *at; at = path_parent(&arena, at)) {
        auto_fd file = fd_open_beneath(view->layer, at, O_PATH | O_NOFOLLOW);
        if (file >= 0 && fstat(file, &info) == 0 &&
            (!S_ISDIR(info.st_mode) || is_opaque(refresher, file)))
            return true;
    }
    /* A directory of a kept step is merged with the host's. */
    return *path && layers_cover(&refresher->plan, view->mount, path) &&
           !(stat_beneath(view->bare, path, &info) && S_ISDIR(info.st_mode));
}

int overlay_open_parent(struct refresher *refresher, const struct view *view, const char *path)
{
    struct arena *arena = refresher->arena;
    struct strings *copied_up = &refresher->after->copied_up;
    struct stat info;
    int parent = view->layer < 0
                     ? -1
                     : fd_open_beneath(view->bare, path_parent(arena, path), O_PATH | O_DIRECTORY);
    while (parent >= 0 && *(path = path_parent(arena, path)) &&
           !stat_beneath(view->layer, path, &info))
        if (!strings_contain(copied_up, path_join(arena, view->target, path)))
            vector_push(arena, copied_up, path_join(arena, view->target, path));
    return parent;
}

void overlay_prune(struct refresher *refresher, const struct view *view)
{
    struct strings *copied_up = &refresher->after->copied_up;
    struct strings kept = {0};
    struct stat host;
    strings_sort(copied_up);
    /* Backwards, so that a directory comes after those in it. */
    for (size_t i = copied_up->count; i-- > 0;) {
        const char *path = path_below(copied_up->items[i], view->target);
        const bool is_gone = path && *path && view->layer >= 0 &&
                             !(stat_beneath(view->host, path, &host) && S_ISDIR(host.st_mode));
        auto_fd parent =
            is_gone ? fd_open_beneath(view->layer, path_parent(refresher->arena, path), O_PATH)
                    : -1;
        if (parent < 0 || unlinkat(parent, path_name(path), AT_REMOVEDIR) < 0)
            vector_push(refresher->arena, &kept, copied_up->items[i]);
    }
    *copied_up = kept;
}

/* Removing the file through the overlay takes its name out of the cache, and leaves a whiteout,
 * which is then removed from the upper directory. Whoever has the old file open keeps it. In the
 * sandbox's namespace, the kernel refuses to remove a mask's mount point. */
void overlay_forget_file(struct refresher *refresher, const struct view *view, const char *path)
{
    const char *name = path_name(path);
    const char *above = path_parent(refresher->arena, path);
    struct stat info;
    auto_fd parent = overlay_open_parent(refresher, view, path);
    /* Copying the directory up takes a while, so it comes before the last look at the layer. */
    if (parent < 0 || utimensat(parent, ".", NULL, 0) < 0)
        return;
    auto_fd upper = fd_open_beneath(view->layer, above, O_PATH);
    if (upper < 0 || fstatat(upper, name, &info, AT_SYMLINK_NOFOLLOW) == 0 ||
        unlinkat(parent, name, 0) < 0)
        return;
    if (fstatat(upper, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISCHR(info.st_mode))
        unlinkat(upper, name, 0);
    /* A command may have found the name absent while the whiteout was there. */
    overlay_remount(view);
}

/* Any change to a directory ends its cached list. */
void overlay_forget_listing(struct refresher *refresher, const struct view *view, const char *path)
{
    struct arena *arena = refresher->arena;
    const char *name = text_format(arena, ".bx-%s", text_unique_id(arena));
    auto_fd directory = overlay_open_parent(refresher, view, path_join(arena, path, name));
    if (directory >= 0 && mknodat(directory, name, S_IFREG, 0) == 0)
        unlinkat(directory, name, 0);
}
