/* A sink that writes items into a directory. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/files/item.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

static int open_below(const struct unpacker *unpacker, const char *path, int flags)
{
    return fd_open(unpacker->root, *path ? path : ".", flags,
                   RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS |
                       (unpacker->one_mount ? RESOLVE_NO_XDEV : 0));
}

/* The directory itself is asked, since a running command can move a mount to another path. */
static bool may_write_in(const struct unpacker *unpacker, int directory)
{
    if (!unpacker->only_on || devices_hold(unpacker->only_on, directory))
        return true;
    errno = EXDEV;
    return false;
}

/* From outside the sandbox's namespace, replacing a mount point succeeds, and detaches the mount.
 */
static bool may_replace(const struct unpacker *unpacker, int parent, const char *name)
{
    struct statx info;
    if (!unpacker->only_on || statx(parent, name, AT_SYMLINK_NOFOLLOW, 0, &info) < 0 ||
        !(info.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return true;
    errno = EBUSY;
    return false;
}

/* Opens a directory, creating it if it is missing. Its owner always gets full access, or nothing
 * could be put in it. */
static int open_directory(const struct unpacker *unpacker, struct arena *arena, const char *path,
                          mode_t mode)
{
    int directory = open_below(unpacker, path, O_PATH | O_DIRECTORY);
    if (directory >= 0 || errno != ENOENT || !*path)
        return directory;
    const char *name = path_name(path);
    auto_fd parent = open_directory(unpacker, arena, path_parent(arena, path), 0755);
    if (parent < 0 || !may_write_in(unpacker, parent) ||
        (mkdirat(parent, name, (mode & 0777) | S_IRWXU) < 0 && errno != EEXIST) ||
        !item_chown(parent, name, &unpacker->options))
        return -1;
    return fd_open_beneath(parent, name, O_PATH | O_DIRECTORY);
}

/* Makes a hard link, but only to a regular file: a symbolic link could point outside from its new
 * place. */
static bool link_to_earlier(const struct unpacker *unpacker, struct arena *arena,
                            const char *earlier, int parent, const char *name)
{
    struct stat info;
    auto_fd directory = open_below(unpacker, path_parent(arena, earlier), O_PATH);
    if (directory < 0 || fstatat(directory, path_name(earlier), &info, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    errno = EPERM;
    return S_ISREG(info.st_mode) && (unlinkat(parent, name, 0) == 0 || errno == ENOENT) &&
           linkat(directory, path_name(earlier), parent, name, 0) == 0;
}

static bool write_item(const struct unpacker *unpacker, struct arena *arena,
                       const struct item *item, const char *path, const char *earlier)
{
    bool directory = S_ISDIR(item->mode) && !earlier;
    auto_fd parent = open_directory(unpacker, arena, directory ? path : path_parent(arena, path),
                                    directory ? item->mode : 0755);
    if (parent < 0 || directory)
        return parent >= 0;
    if (!may_write_in(unpacker, parent) || !may_replace(unpacker, parent, path_name(path)))
        return false;
    return earlier ? text_equal(earlier, path) ||
                         link_to_earlier(unpacker, arena, earlier, parent, path_name(path))
                   : item_install(item, parent, path_name(path), &unpacker->options);
}

static bool unpack(struct sink *sink, const struct item *item, struct error *error)
{
    const struct unpacker *unpacker = (struct unpacker *)sink;
    auto_arena arena = {0};
    const char *path = item_clean_path(&arena, item->path);
    const char *earlier = item->hard_link ? item_clean_path(&arena, item->hard_link) : NULL;
    if (!path)
        return fail(error, "%.300s points outside", item->path);
    if (item->hard_link ? !earlier
                        : S_ISLNK(item->mode) && !unpacker->any_link &&
                              !item_link_stays_inside(path, item->link))
        return fail(error, "%.300s points outside, to %.300s", path,
                    item->hard_link ? item->hard_link : item->link);
    if (!earlier && !S_ISREG(item->mode) && !S_ISDIR(item->mode) && !S_ISLNK(item->mode))
        return fail(error, "%.300s is a device, a FIFO or a socket", path);
    if (!item_check_depth(path, error))
        return false;
    if (write_item(unpacker, &arena, item, path, earlier))
        return true;
    if (errno == ELOOP)
        return fail(error, "%.300s would be written through a symbolic link", path);
    return fail_errno(error, "cannot write %.300s", path);
}

struct unpacker unpacker_for(int root, struct write_options options)
{
    return (struct unpacker){.sink.take = unpack, .root = root, .options = options};
}
