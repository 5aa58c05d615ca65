/* What every kind of mount needs: names, owned files, mount points and idmaps. */
#include "backends/runtime/mount/staging.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/mount/calls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

const char *staging_name(struct staging *staging, const char *directory)
{
    return text_format(staging->arena, "%s%u", directory, ++staging->names);
}

bool staging_make_directory(struct staging *staging, int parent, const char *name, mode_t mode)
{
    return mkdirat(parent, name, mode) == 0 && identity_give(staging->identity, parent, name);
}

int staging_make_file(struct staging *staging, int parent, const char *name, mode_t mode)
{
    auto_fd file = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return file >= 0 && identity_give(staging->identity, file, "") ? fd_take(&file) : -1;
}

bool staging_mark_private(struct staging *staging, int tree)
{
    struct stat info;
    if (fstat(tree, &info) < 0)
        return false;
    vector_push(staging->arena, &staging->private_devices, info.st_dev);
    return true;
}

bool staging_is_private(const struct staging *staging, int fd)
{
    return devices_hold(&staging->private_devices, fd);
}

/* Links resolve as they will for the command, so none leads out of the new root. */
static int open_inside(const struct staging *staging, const char *path)
{
    return fd_open(staging->root, path, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

int staging_mount_point(struct staging *staging, const char *target, bool directory,
                        struct error *error)
{
    int point = open_inside(staging, target);
    if (point >= 0)
        return point;
    if (errno != ENOENT) {
        error_set_errno(error, "%s", target);
        return -1;
    }
    const char *above = path_parent(staging->arena, target);
    auto_fd parent = staging_mount_point(staging, above, true, error);
    if (parent < 0)
        return -1;
    if (!staging_is_private(staging, parent)) {
        error_set(error, "%s does not exist, and bx creates nothing in the host's directories",
                  target);
        error_advise(error, "create it first, or choose a destination outside %s", above);
        return -1;
    }
    const char *name = path_name(target);
    bool made = directory ? staging_make_directory(staging, parent, name, 0755)
                          : mknodat(parent, name, S_IFREG | 0444, 0) == 0;
    if (!made || (point = fd_open_beneath(parent, name, O_PATH)) < 0)
        error_set_errno(error, "cannot create %s", target);
    return point;
}

int staging_clone_as_owner(struct staging *staging, int source, const struct stat *owner)
{
    struct staging_idmap *idmap = &staging->idmap;
    if (staging->identity->role != BUILD_AS_ROOT) {
        errno = EPERM;
        return -1;
    }
    if (idmap->fd < 0 || idmap->owner != owner->st_uid || idmap->group != owner->st_gid) {
        fd_close(&idmap->fd);
        *idmap = (struct staging_idmap){
            owner->st_uid, owner->st_gid,
            identity_open_idmap(staging->identity, owner->st_uid, owner->st_gid)};
    }
    auto_fd tree = idmap->fd < 0 ? -1 : tree_clone(source, "");
    return tree >= 0 && tree_idmap(tree, idmap->fd) ? fd_take(&tree) : -1;
}

bool staging_follows_host(const struct staging *staging)
{
    return staging->spec->live && staging->mount && mount_follows_host(staging->mount);
}

void staging_report_overlay(struct staging *staging, const char *source, const char *upper)
{
    if (staging_follows_host(staging))
        vector_push(staging->arena, &staging->rootfs->report.overlays,
                    {(size_t)(staging->mount - staging->plan->mounts.items), source,
                     upper ? path_name(upper) : ""});
}

/* They are shared only now, so that what tool rules mount in them does not reach the engine's own
 * root. */
static bool share_system_mounts(const struct plan *plan, int guest_root)
{
    for_each (mount, &plan->mounts) {
        auto_fd top = mount->kind == MOUNT_SYSTEM && mount_can_get_masks(plan, mount)
                          ? fd_open_beneath(guest_root, mount->target + 1, O_PATH)
                          : -1;
        if (top >= 0 && !tree_propagate(top, MS_SHARED))
            return false;
    }
    return true;
}

bool staging_share(const struct staging *staging, const struct plan_mount *mount, int tree)
{
    if (!staging->spec->live)
        return true;
    if (mount->kind == MOUNT_GUEST_ROOT)
        return share_system_mounts(staging->plan, tree);
    /* What is mounted below the alias does not appear below /work. */
    if (mount->kind == MOUNT_ALIAS)
        return tree_propagate(tree, MS_SLAVE) && tree_propagate(tree, MS_SHARED);
    return !mount_can_get_masks(staging->plan, mount) || tree_propagate(tree, MS_SHARED);
}
