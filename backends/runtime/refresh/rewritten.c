/* Keeps a rewritten file, such as git's configuration, up to date in a copy-on-write mount. */
#include "backends/api/classify.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/refresh/internal.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static bool layer_has_text(const struct view *view, const char *path, const char *text)
{
    struct stat info;
    auto_fd found = fd_open_beneath(view->layer, path, O_PATH);
    auto_fd file = found >= 0 && fstat(found, &info) == 0 && S_ISREG(info.st_mode)
                       ? open(fd_name(found).path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                       : -1;
    return file >= 0 && file_has_text(file, text);
}

static bool replace(struct refresher *refresher, const struct view *view, const char *path,
                    const char *text)
{
    const char *temporary =
        text_format(refresher->arena, ".bx-%s", text_unique_id(refresher->arena));
    auto_fd parent = overlay_open_parent(refresher, view, path);
    auto_fd file = openat(parent, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (file >= 0 && identity_give(&refresher->job->jail->identity, file, "") &&
        fd_write_all(file, text, strlen(text)) &&
        renameat(parent, temporary, parent, path_name(path)) == 0)
        return true;
    unlinkat(parent, temporary, 0);
    return false;
}

bool rewritten_update(struct refresher *refresher, const struct view *view,
                      const struct plan_mask *mask, const char *path, const char *text)
{
    const struct plan earlier = {.masks = refresher->job->before->masks};
    const struct plan_mask *old = plan_stand_in(&earlier, mask->path, mask->path);
    const bool is_as_written = old && old->content && layer_has_text(view, path, old->content);
    if (is_as_written ? text_equal(old->content, text) : overlay_has_own(refresher, view, path))
        return true;
    return replace(refresher, view, path, text);
}

void rewritten_create(struct refresher *refresher, const struct view *view,
                      const struct plan_mask *mask, const char *path)
{
    const struct plan earlier = {.masks = refresher->job->before->masks};
    if (!plan_stand_in(&earlier, mask->path, mask->path) && !overlay_has_own(refresher, view, path))
        replace(refresher, view, path, mask->content);
}
