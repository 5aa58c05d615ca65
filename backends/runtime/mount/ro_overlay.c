/* Read-only mounts through which no socket or FIFO reaches the host.
 *
 * A read-only bind would still let the command connect and write to those. An overlay has inodes of
 * its own, so it does not; but an overlay shows only one file system, and a directory with mounts
 * below it is therefore put together from its entries. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/mount/calls.h"
#include "backends/runtime/mount/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

const char *overlay_lower(struct staging *staging, int source, const struct stat *as_owner)
{
    if (!as_owner || !identity_is_root(staging->identity))
        return text_format(staging->arena, "%s", fd_name(source).path);
    /* Before Linux 6.15 a layer has to be attached somewhere. */
    auto_fd tree = staging_clone_as_owner(staging, source, as_owner);
    const char *name = staging_name(staging, "");
    return tree >= 0 && mkdir(name, 0700) == 0 && tree_attach(tree, AT_FDCWD, name) ? name : NULL;
}

/* The top of an overlay shows the owner, the mode and the times of its upper directory. */
static const char *make_upper(struct staging *staging, const char *lower)
{
    const char *upper = staging_name(staging, "disk/");
    struct stat top;
    return stat(lower, &top) == 0 && mkdir(upper, top.st_mode & 01777) == 0 &&
                   (!identity_is_root(staging->identity) ||
                    chown(upper, top.st_uid, top.st_gid) == 0) &&
                   utimensat(AT_FDCWD, upper, (struct timespec[]){top.st_atim, top.st_mtim}, 0) == 0
               ? upper
               : NULL;
}

/* Only a write makes an overlay forget a name that is in use. So one that is to follow the host
 * gets an upper directory, and only its mount is read-only. */
static int following_overlay(struct staging *staging, const char *path, const char *lower)
{
    const char *upper = make_upper(staging, lower);
    const char *work = staging_name(staging, "disk/");
    auto_fd tree =
        upper && mkdir(work, 0700) == 0 ? overlay_create(staging, lower, upper, work) : -1;
    if (tree < 0 || !tree_restrict(tree, MOUNT_READ_ONLY, false))
        return -1;
    staging_report_overlay(staging, path, upper);
    return fd_take(&tree);
}

static int ro_overlay(struct staging *staging, const char *path, int source,
                      const struct stat *as_owner)
{
    const char *mapped = overlay_lower(staging, source, as_owner);
    /* Without an idmap the command still reads what everyone may. */
    const char *lower = mapped ? mapped : overlay_lower(staging, source, NULL);
    int tree = staging_follows_host(staging) ? following_overlay(staging, path, lower) : -1;
    if (tree >= 0)
        return tree;
    const char *layers = text_format(staging->arena, "%s:empty", lower);
    const char *const options[] = {
        "lowerdir", layers, identity_is_root(staging->identity) ? NULL : "userxattr", NULL, NULL};
    if ((tree = tree_create("overlay", options, MOUNT_READ_ONLY)) >= 0)
        staging_report_overlay(staging, path, NULL);
    return tree;
}

static int read_only_file(struct staging *staging, int source, const struct stat *as_owner)
{
    auto_fd tree = as_owner ? staging_clone_as_owner(staging, source, as_owner) : -1;
    if (tree < 0)
        tree = tree_clone(source, "");
    return tree >= 0 && tree_restrict(tree, MOUNT_READ_ONLY, false) ? fd_take(&tree) : -1;
}

static int attach_ro_overlay(struct staging *staging, const char *path, int source, int point,
                             const struct stat *as_owner);

/* An entry that cannot be shown, such as a socket or another user's mount, is left out. */
static bool add_entry(struct staging *staging, const char *path, int directory, int copy,
                      const struct stat *as_owner)
{
    const char *name = path_name(path);
    struct stat info;
    auto_fd source = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (source < 0 || fstat(source, &info) < 0 || text_in_list(path, "/proc /sys /dev", ' '))
        return true;
    if (S_ISLNK(info.st_mode)) {
        const char *link = path_link_target(staging->arena, source, "");
        return !link || symlinkat(link, copy, name) == 0;
    }
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
        return true;
    if ((S_ISDIR(info.st_mode) ? mkdirat(copy, name, 0) : mknodat(copy, name, S_IFREG, 0)) < 0)
        return false;
    auto_fd point = fd_open_beneath(copy, name, O_PATH);
    auto_fd tree = point < 0 ? -1 : attach_ro_overlay(staging, path, source, point, as_owner);
    return tree >= 0 || errno == EACCES || errno == EINVAL;
}

static int attach_in_pieces(struct staging *staging, const char *path, int source, int point,
                            const struct stat *info, const struct stat *as_owner)
{
    /* Root builds this, and must not open up what the command could not have entered. */
    if (identity_is_root(staging->identity) && (info->st_mode & 0005) != 0005 &&
        !(as_owner && as_owner->st_uid == info->st_uid)) {
        errno = EACCES;
        return -1;
    }
    auto_dir dir = dir_open(source, ".");
    const char *name = staging_name(staging, "");
    auto_fd tree = dir && mkdir(name, 0755) == 0 ? tree_clone(AT_FDCWD, name) : -1;
    if (tree < 0 || !tree_attach(tree, point, ""))
        return -1;
    for (const struct dirent *entry; (entry = dir_next(dir));)
        if (!add_entry(staging, path_join(staging->arena, path, entry->d_name), dirfd(dir), tree,
                       as_owner))
            return -1;
    return tree_restrict(tree, MOUNT_READ_ONLY, false) ? fd_take(&tree) : -1;
}

static int attach_ro_overlay(struct staging *staging, const char *path, int source, int point,
                             const struct stat *as_owner)
{
    struct stat info;
    if (fstat(source, &info) < 0)
        return -1;
    if (S_ISDIR(info.st_mode) && host_mount_below(staging->host, path))
        return attach_in_pieces(staging, path, source, point, &info, as_owner);
    auto_fd tree = S_ISDIR(info.st_mode) ? ro_overlay(staging, path, source, as_owner)
                                         : read_only_file(staging, source, as_owner);
    return tree >= 0 && tree_attach(tree, point, "") ? fd_take(&tree) : -1;
}

/* An overlay costs as much as several binds, so the toolchains in the home directory are all bound
 * from one overlay of it. That one stays in the staging directory, out of the command's reach. */
static int bind_from_home(struct staging *staging, const struct plan_mount *mount)
{
    const char *home = staging->plan->real_home;
    const char *relative = home && mount->toolchain ? path_below(mount->source, home) : NULL;
    if (!relative || !S_ISDIR(mount->info.st_mode) || host_mount_below(staging->host, home))
        return -1;
    struct stat owner;
    auto_fd directory = fd_open(AT_FDCWD, home, O_PATH, RESOLVE_NO_SYMLINKS);
    if (directory < 0 || fstat(directory, &owner) < 0 || owner.st_uid != mount->info.st_uid)
        return -1;
    if (staging->home_overlay < 0) {
        const char *name = staging_name(staging, "");
        auto_fd overlay = ro_overlay(staging, home, directory, &owner);
        if (overlay < 0 || mkdir(name, 0700) < 0 || !tree_attach(overlay, AT_FDCWD, name))
            return -1;
        staging->home_overlay = fd_take(&overlay);
    }
    auto_fd part = fd_open_beneath(staging->home_overlay, relative, O_PATH | O_DIRECTORY);
    return part < 0 ? -1 : tree_clone(part, "");
}

int mount_ro_overlay(struct staging *staging, const struct plan_mount *mount, int source, int point,
                     struct error *error)
{
    auto_fd tree = bind_from_home(staging, mount);
    if (tree < 0)
        tree = attach_ro_overlay(staging, mount->source, source, point,
                                 mount->as_owner ? &mount->info : NULL);
    else if (!tree_attach(tree, point, ""))
        fd_close(&tree);
    if (tree < 0)
        error_set_errno(error, "cannot mount a read-only overlay on it");
    return fd_take(&tree);
}
