/* Finds a mount's kept layers, and its writes on the run's disk. */
#include "backends/api/sandbox_fs.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/mount/masks.h"
#include "backends/runtime/mount/rootfs.h"

#include <fcntl.h>

const struct strings *layers_of_mount(const struct plan *plan, const struct plan_mount *mount)
{
    const struct strings *layers = !plan->layers      ? NULL
                                   : mount->workspace ? &plan->layers->workspace
                                   : mount->git_dir   ? &plan->layers->git_dir
                                                      : NULL;
    return layers && layers->count > 0 ? layers : NULL;
}

bool layers_replace(const struct plan *plan, const struct plan_mount *mount, const char *relative)
{
    return layers_of_mount(plan, mount) && plan->layers->decides(plan->layers, mount, relative);
}

bool layers_cover(const struct plan *plan, const struct plan_mount *mount, const char *relative)
{
    return layers_of_mount(plan, mount) && plan->layers->covers(plan->layers, mount, relative);
}

bool devices_hold(const struct devices *devices, int directory)
{
    struct stat info;
    if (fstat(directory, &info) == 0)
        for_each (device, devices)
            if (*device == info.st_dev)
                return true;
    return false;
}

static int open_on_disk(const struct sandbox_fs *fs, const struct plan_mount *mount,
                        enum mount_kind kind)
{
    return fd_open_beneath(fs->disk, rootfs_disk_name(fs->plan, mount, kind), O_PATH | O_DIRECTORY);
}

int sandbox_fs_open_layer(const struct sandbox_fs *fs, const struct plan_mount *mount, bool *whole)
{
    int copy = open_on_disk(fs, mount, MOUNT_COPY);
    *whole = copy >= 0;
    return *whole ? copy : open_on_disk(fs, mount, MOUNT_COW);
}

int sandbox_fs_open_writes(const struct sandbox_fs *fs, const struct plan_mount *mount)
{
    if (mount->kind == MOUNT_COW || mount->kind == MOUNT_SCRATCH)
        return open_on_disk(fs, mount, mount->kind);
    bool shown = mount->kind == MOUNT_TMPFS;
    for_each (later, &fs->plan->mounts)
        shown &= later <= mount || !path_below(mount->target, later->target);
    return shown ? fd_open_beneath(fs->root, mount->target + 1, O_PATH | O_DIRECTORY) : -1;
}

bool sandbox_fs_is_rewritten(const struct sandbox_fs *fs, const struct plan_mount *mount,
                             const char *relative, int file)
{
    for_each (mask, &fs->plan->masks) {
        const char *path = mask->content ? mask_within(mask, mount) : NULL;
        if (path && text_equal(path, relative) && file_has_text(file, mask->content))
            return true;
    }
    return false;
}
