/* Reads the items of a directory tree. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/files/item.h"

#include <errno.h>
#include <fcntl.h>

static bool walk_entry(const struct walk *walk, int parent, const char *name, const char *path,
                       int depth, struct error *error);

static bool walk_directory(const struct walk *walk, int parent, const char *name, const char *path,
                           int depth, struct error *error)
{
    auto_arena arena = {0};
    if (depth > DEEPEST_ITEM)
        return fail(error, "%.200s is more than %d levels deep", path, DEEPEST_ITEM);
    auto_dir dir = dir_open(parent, name);
    if (!dir)
        return fail_errno(error, "cannot read %s", *path ? path : name);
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
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "cannot read %s", path);
    auto_fd file = -1;
    struct item item = {.path = path,
                        .mode = info.st_mode,
                        .mtime = info.st_mtim,
                        .ctime = info.st_ctim,
                        .read = item_read_descriptor,
                        .source = &file};
    if (S_ISREG(info.st_mode)) {
        item.size = (uint64_t)info.st_size;
        if ((file = fd_open_beneath(parent, name, O_RDONLY | O_NONBLOCK | O_NOCTTY)) < 0)
            return fail_errno(error, "cannot read %s", path);
    } else if (S_ISLNK(info.st_mode)) {
        if (!(item.link = path_link_target(&arena, parent, name)))
            return fail_errno(error, "cannot read %s", path);
    } else if (!S_ISDIR(info.st_mode)) {
        return true;
    }
    return walk->sink->take(walk->sink, &item, error) &&
           (!S_ISDIR(info.st_mode) || walk_directory(walk, parent, name, path, depth, error));
}

bool walk_tree(const struct walk *walk, int parent, const char *name, struct error *error)
{
    auto_dir dir = dir_open(parent, name);
    return dir ? walk_directory(walk, parent, name, "", 0, error)
               : walk_entry(walk, parent, name, name, 0, error);
}
