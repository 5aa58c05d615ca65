/* Finds a mount's kept layers, and its writes on the run's disk. */
#include "backends/stage.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/jail/engine.h"
#include "backends/jail/mount/rootfs.h"

#include <fcntl.h>

const struct strings *stage_layers_of(const struct view *view, const struct view_mount *mount)
{
    const struct strings *layers = !view->layers      ? NULL
                                   : mount->workspace ? &view->layers->workspace
                                   : mount->git_dir   ? &view->layers->git_dir
                                                      : NULL;
    return layers && layers->count > 0 ? layers : NULL;
}

bool stage_is_kept(const struct view *view, const struct view_mount *mount, const char *relative)
{
    return stage_layers_of(view, mount) && view->layers->decides(view->layers, mount, relative);
}

static int open_on_disk(const struct stage *stage, const struct view_mount *mount,
                        enum mount_kind kind)
{
    return fd_open_beneath(stage->disk, rootfs_disk_name(stage->view, mount, kind),
                           O_PATH | O_DIRECTORY);
}

int stage_open_layer(const struct stage *stage, const struct view_mount *mount, bool *whole)
{
    int copy = open_on_disk(stage, mount, MOUNT_COPY);
    *whole = copy >= 0;
    return *whole ? copy : open_on_disk(stage, mount, MOUNT_COW);
}

int stage_open_writes(const struct stage *stage, const struct view_mount *mount)
{
    if (mount->kind == MOUNT_COW || mount->kind == MOUNT_SCRATCH)
        return open_on_disk(stage, mount, mount->kind);
    bool shown = mount->kind == MOUNT_TMPFS && !path_below(mount->target, ENGINE_DIRECTORY);
    for_each (later, &stage->view->mounts)
        shown &= later <= mount || !path_below(mount->target, later->target);
    return shown ? fd_open_beneath(stage->root, mount->target + 1, O_PATH | O_DIRECTORY) : -1;
}
