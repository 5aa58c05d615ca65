/* Walks the sandbox's files for --copy-out, and decides which of them may be read. */
#include "backends/api/classify.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/transfer_internal.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* A stand-in for a hidden or a rewritten file must not take the place of the real one. */
static bool is_stand_in(const struct out_copy *copy, const struct origin *origin)
{
    auto_arena arena = {0};
    const struct plan_mask *mask =
        origin->host_path ? plan_stand_in(copy->fs->plan, origin->mount->source, origin->host_path)
                          : NULL;
    auto_fd file =
        mask && mask->content ? open_regular_beneath(copy->fs->root, origin->inside + 1) : -1;
    const char *text = file < 0 ? NULL : fd_read_all(&arena, file, strlen(mask->content), NULL);
    if (file >= 0 && (!text || !text_equal(text, mask->content)))
        out_copy_skip(copy, origin->inside, "the command changed bx's stand-in for the real file");
    return mask != NULL;
}

/* bx as root can read what the command could not. Only what the command could read, or could make
 * readable, is copied. */
static bool command_may_access(const struct sandbox_fs *fs, const struct stat *info, mode_t access)
{
    mode_t bits = info->st_gid == fs->user.gid ? info->st_mode >> 3 : info->st_mode;
    return !fs->user.foreign || info->st_uid == fs->user.uid || (bits & access) == access;
}

static bool command_may_enter(const struct sandbox_fs *fs, const char *directory)
{
    auto_arena arena = {0};
    struct stat info;
    for (; fs->user.foreign && directory[1]; directory = path_parent(&arena, directory))
        if (fstatat(fs->root, directory + 1, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
            !command_may_access(fs, &info, S_IXOTH))
            return false;
    return true;
}

static bool make_readable(const struct out_copy *copy, const struct origin *origin, int parent,
                          const char *name, const struct stat *info)
{
    bool directory = S_ISDIR(info->st_mode);
    if (!command_may_access(copy->fs, info, directory ? S_IROTH | S_IXOTH : S_IROTH))
        return false;
    /* The command may have made its own files unreadable. The modes of the host's files are never
     * changed. A file that has just gone is left to the walk, which skips it. */
    return faccessat(parent, name, directory ? R_OK | X_OK : R_OK, AT_EACCESS) == 0 ||
           errno == ENOENT ||
           (!copy->act_as_command && origin->mount && origin->mount->kind != MOUNT_RW &&
            item_set_mode(parent, name, (info->st_mode & 0777) | (directory ? S_IRWXU : S_IRUSR)));
}

static bool is_wanted(void *context, int parent, const char *path)
{
    struct out_copy *copy = context;
    auto_arena arena = {0};
    struct origin origin = out_copy_origin(copy, &arena, path);
    const char *name = path_name(path);
    struct stat info;
    if (is_stand_in(copy, &origin) || text_equal(name, copy->temporary) ||
        text_in_list(origin.inside, "/proc /dev /sys", ' '))
        return false;
    /* A writable directory of the host's is not copied into itself. */
    if (origin.host_path && origin.mount->kind == MOUNT_RW &&
        text_equal(origin.host_path, copy->destination))
        return false;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode)) ||
        make_readable(copy, &origin, parent, name, &info))
        return true;
    struct error error;
    error_set(&error, "cannot read %.300s: %s", path, strerror(EACCES));
    return !out_copy_refuse(copy, &error);
}

/* Returns whether the command had a private copy of any part of the destination. */
static bool overlays_destination(const struct out_copy *copy)
{
    for_each (mount, &copy->plan.mounts)
        if ((mount->kind == MOUNT_COW || mount->kind == MOUNT_COPY) &&
            (path_below(copy->destination, mount->source) ||
             path_below(mount->source, copy->destination)))
            return true;
    return false;
}

static bool read_path(const struct sandbox_fs *fs, struct out_copy *copy, const char *path,
                      struct error *error)
{
    struct arena *arena = fs->plan->arena;
    struct stat info;
    const char *name = *path_name(path) ? path_name(path) : ".";
    auto_fd parent = fd_open_beneath(fs->root, path_parent(arena, path) + 1, O_PATH | O_DIRECTORY);
    if (parent < 0 || fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ELOOP ? fail(error, "a symbolic link is on its way")
                              : fail_errno(error, "cannot read it");
    copy->inside = S_ISDIR(info.st_mode) ? path : path_parent(arena, path);
    if (S_ISLNK(info.st_mode) || is_kernel_path(path))
        return fail(error, S_ISLNK(info.st_mode) ? "it is a symbolic link" : "it is the kernel's");
    struct origin top = out_copy_origin(copy, arena, S_ISDIR(info.st_mode) ? "" : name);
    if (top.host_path && plan_stand_in(fs->plan, top.mount->source, top.host_path)) {
        out_copy_skip(copy, path, "the sandbox has only a stand-in for it");
        return true;
    }
    if (!command_may_enter(fs, path_parent(arena, path)) ||
        !make_readable(copy, &top, parent, name, &info))
        return fail(error, "cannot read it: %s", strerror(EACCES));
    const struct walk walk = {&copy->sink, is_wanted, copy,
                              .changing = copy->act_as_command != NULL};
    if (!copy->outside && overlays_destination(copy)) {
        copy->scan_only = true;
        walk_tree(&walk, parent, name, error);
        copy->scan_only = false;
    }
    return walk_tree(&walk, parent, name, error);
}

bool out_copy_read(const struct sandbox_fs *fs, struct out_copy *copy, const char *path,
                   struct error *error)
{
    if (!copy->act_as_command)
        return read_path(fs, copy, path, error);
    bool read = copy->act_as_command(copy, true, error) && read_path(fs, copy, path, error);
    return copy->act_as_command(copy, false, error) && read;
}
