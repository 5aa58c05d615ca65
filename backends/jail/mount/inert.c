/* Read-only mounts through which no socket or FIFO reaches the host.
 *
 * A read-only bind would still let the command connect and write to those. An overlay has inodes of
 * its own, so it does not; but an overlay shows only one file system, and a directory with mounts
 * below it is therefore put together from its entries. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/jail/mount/calls.h"
#include "backends/jail/mount/site.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

const char *overlay_lower(struct site *site, int source, const struct stat *as_owner)
{
    if (!as_owner || !identity_is_root(site->identity))
        return text_format(site->arena, "%s", fd_name(source).path);
    /* Before Linux 6.15 a layer has to be attached somewhere. */
    auto_fd tree = site_clone_as_owner(site, source, as_owner);
    const char *name = site_name(site, "");
    return tree >= 0 && mkdir(name, 0700) == 0 && tree_attach(tree, AT_FDCWD, name) ? name : NULL;
}

static int inert_overlay(struct site *site, int source, const struct stat *as_owner)
{
    const char *lower = overlay_lower(site, source, as_owner);
    /* Without an idmap the command still reads what everyone may. */
    const char *layers =
        text_format(site->arena, "%s:empty", lower ? lower : overlay_lower(site, source, NULL));
    const char *const options[] = {
        "lowerdir", layers, identity_is_root(site->identity) ? NULL : "userxattr", NULL, NULL};
    return tree_create("overlay", options, MOUNT_READ_ONLY);
}

static int read_only_file(struct site *site, int source, const struct stat *as_owner)
{
    auto_fd tree = as_owner ? site_clone_as_owner(site, source, as_owner) : -1;
    if (tree < 0)
        tree = tree_clone(source, "");
    return tree >= 0 && tree_restrict(tree, MOUNT_READ_ONLY, false) ? fd_take(&tree) : -1;
}

static int attach_inert(struct site *site, const char *path, int source, int point,
                        const struct stat *as_owner);

/* An entry that cannot be shown, such as a socket or another user's mount, is left out. */
static bool add_entry(struct site *site, const char *path, int directory, int copy,
                      const struct stat *as_owner)
{
    const char *name = path_name(path);
    struct stat info;
    auto_fd source = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (source < 0 || fstat(source, &info) < 0 || text_in_list(path, "/proc /sys /dev", ' '))
        return true;
    if (S_ISLNK(info.st_mode)) {
        const char *link = path_link_target(site->arena, source, "");
        return !link || symlinkat(link, copy, name) == 0;
    }
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
        return true;
    if ((S_ISDIR(info.st_mode) ? mkdirat(copy, name, 0) : mknodat(copy, name, S_IFREG, 0)) < 0)
        return false;
    auto_fd point = fd_open_beneath(copy, name, O_PATH);
    auto_fd tree = point < 0 ? -1 : attach_inert(site, path, source, point, as_owner);
    return tree >= 0 || errno == EACCES || errno == EINVAL;
}

static int attach_in_pieces(struct site *site, const char *path, int source, int point,
                            const struct stat *info, const struct stat *as_owner)
{
    /* Root builds this, and must not open up what the command could not have entered. */
    if (identity_is_root(site->identity) && (info->st_mode & 0005) != 0005 &&
        !(as_owner && as_owner->st_uid == info->st_uid)) {
        errno = EACCES;
        return -1;
    }
    auto_dir dir = dir_open(source, ".");
    const char *name = site_name(site, "");
    auto_fd tree = dir && mkdir(name, 0755) == 0 ? tree_clone(AT_FDCWD, name) : -1;
    if (tree < 0 || !tree_attach(tree, point, ""))
        return -1;
    for (const struct dirent *entry; (entry = dir_next(dir));)
        if (!add_entry(site, path_join(site->arena, path, entry->d_name), dirfd(dir), tree,
                       as_owner))
            return -1;
    return tree_restrict(tree, MOUNT_READ_ONLY, false) ? fd_take(&tree) : -1;
}

static int attach_inert(struct site *site, const char *path, int source, int point,
                        const struct stat *as_owner)
{
    struct stat info;
    if (fstat(source, &info) < 0)
        return -1;
    if (S_ISDIR(info.st_mode) && host_mount_below(site->host, path))
        return attach_in_pieces(site, path, source, point, &info, as_owner);
    auto_fd tree = S_ISDIR(info.st_mode) ? inert_overlay(site, source, as_owner)
                                         : read_only_file(site, source, as_owner);
    return tree >= 0 && tree_attach(tree, point, "") ? fd_take(&tree) : -1;
}

/* An overlay costs several binds, so the toolchains in the home directory are all cut from one.
 * That one stays on the site, out of the command's reach. */
static int cut_from_home(struct site *site, const struct view_mount *mount)
{
    const char *home = site->view->real_home;
    const char *relative = home && mount->toolchain ? path_below(mount->source, home) : NULL;
    if (!relative || !S_ISDIR(mount->info.st_mode) || host_mount_below(site->host, home))
        return -1;
    struct stat owner;
    auto_fd directory = fd_open(AT_FDCWD, home, O_PATH, RESOLVE_NO_SYMLINKS);
    if (directory < 0 || fstat(directory, &owner) < 0 || owner.st_uid != mount->info.st_uid)
        return -1;
    if (site->home_overlay < 0) {
        const char *name = site_name(site, "");
        auto_fd overlay = inert_overlay(site, directory, &owner);
        if (overlay < 0 || mkdir(name, 0700) < 0 || !tree_attach(overlay, AT_FDCWD, name))
            return -1;
        site->home_overlay = fd_take(&overlay);
    }
    auto_fd part = fd_open_beneath(site->home_overlay, relative, O_PATH | O_DIRECTORY);
    return part < 0 ? -1 : tree_clone(part, "");
}

int mount_inert(struct site *site, const struct view_mount *mount, int source, int point,
                struct error *error)
{
    auto_fd tree = cut_from_home(site, mount);
    if (tree < 0)
        tree =
            attach_inert(site, mount->source, source, point, mount->as_owner ? &mount->info : NULL);
    else if (!tree_attach(tree, point, ""))
        fd_close(&tree);
    if (tree < 0)
        error_set_errno(error, "cannot lay a read-only overlay on it");
    return fd_take(&tree);
}
