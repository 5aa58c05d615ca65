/* Reads the items of a directory tree. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/files/item.h"

#include <errno.h>
#include <fcntl.h>

static bool walk_entry(const struct walk *walk, int parent, const char *name, const char *path,
                       int depth, struct error *error);

/* For a file that could not be read, with errno set. */
static bool skip_if_gone(const struct walk *walk, const char *path, struct error *error)
{
    bool gone = errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EINVAL;
    return (walk->changing && gone) || fail_errno(error, "cannot read %s", path);
}

/* Returns the regular file's descriptor, and updates `info` in case it has just been replaced. */
static int open_file(int parent, const char *name, struct stat *info)
{
    auto_fd found = fd_open_beneath(parent, name, O_PATH);
    if (found < 0 || fstat(found, info) < 0)
        return -1;
    errno = EINVAL;
    return S_ISREG(info->st_mode) ? open(fd_name(found).path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                                  : -1;
}

static bool walk_directory(const struct walk *walk, int parent, const char *name, const char *path,
                           int depth, struct error *error)
{
    auto_arena arena = {0};
    if (depth > DEEPEST_ITEM)
        return fail(error, "%.200s is more than %d levels deep", path, DEEPEST_ITEM);
    auto_dir dir = dir_open(parent, name);
    if (!dir)
        return *path ? skip_if_gone(walk, path, error) : fail_errno(error, "cannot read %s", name);
    struct strings names = dir_sorted_names(&arena, dir);
    for_each (child, &names)
        if (!walk_entry(walk, dirfd(dir), *child, path_join(&arena, path, *child), depth + 1,
                        error))
            return false;
    return true;
}

static bool walk_entry(const struct walk *walk, int parent, const char *name, const char *path,
                       int depth, struct error *error)
{
    auto_arena arena = {0};
    struct stat info;
    if (walk->wanted && !walk->wanted(walk->context, parent, path))
        return true;
    auto_fd file = -1;
    const char *link = NULL;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        (S_ISREG(info.st_mode) && (file = open_file(parent, name, &info)) < 0) ||
        (S_ISLNK(info.st_mode) && !(link = path_link_target(&arena, parent, name))))
        return depth > 0 ? skip_if_gone(walk, path, error)
                         : fail_errno(error, "cannot read %s", path);
    if (file < 0 && !link && !S_ISDIR(info.st_mode))
        return true;
    struct item item = {.path = path,
                        .mode = info.st_mode,
                        .size = file < 0 ? 0 : (uint64_t)info.st_size,
                        .mtime = info.st_mtim,
                        .ctime = info.st_ctim,
                        .link = link,
                        .read = item_read_descriptor,
                        .source = &file};
    return walk->sink->take(walk->sink, &item, error) &&
           (!S_ISDIR(info.st_mode) || walk_directory(walk, parent, name, path, depth, error));
}

bool walk_tree(const struct walk *walk, int parent, const char *name, struct error *error)
{
    auto_dir dir = dir_open(parent, name);
    return dir ? walk_directory(walk, parent, name, "", 0, error)
               : walk_entry(walk, parent, name, name, 0, error);
}
