/* Adds an engine's files to a view. */
#include "backends/jail/engine.h"

#include "backends/base/path.h"

bool engine_show(struct view *view, const char *path, const char *target, struct error *error)
{
    struct view_mount mount = {.kind = MOUNT_RO, .target = target, .as_owner = true};
    if (!(mount.source = path_real(view->arena, path)) || stat(mount.source, &mount.info) < 0)
        return fail_errno(error, "cannot find %s", path);
    vector_push(view->arena, &view->mounts, mount);
    return true;
}

bool engine_show_self(struct view *view, struct error *error)
{
    return engine_show(view, "/proc/self/exe", ENGINE_SELF, error) ||
           fail_advising(error, "bx was replaced while it ran; run it again");
}
