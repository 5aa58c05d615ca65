/* Adds an engine's files to a view. */
#include "backends/runtime/engine.h"

#include "backends/base/path.h"

bool engine_show(struct plan *plan, const char *path, const char *target, struct error *error)
{
    struct plan_mount mount = {.kind = MOUNT_RO, .target = target, .as_owner = true};
    if (!(mount.source = path_real(plan->arena, path)) || stat(mount.source, &mount.info) < 0)
        return fail_errno(error, "cannot find %s", path);
    vector_push(plan->arena, &plan->mounts, mount);
    return true;
}

bool engine_show_self(struct plan *plan, struct error *error)
{
    return engine_show(plan, "/proc/self/exe", ENGINE_SELF, error) ||
           fail_advising(error, "bx was replaced while it ran; run it again");
}
