/* The parts of an apply that destroy nothing: new files under temporary names, and the modes of
 * directories. Every path is opened beneath the project without following a link. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/apply.h"
#include "cli/store/changes/writer.h"

#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

const char *attempt_name(const struct attempt *attempt, struct arena *arena,
                         const struct change *change, bool staged)
{
    const struct changes *all = &attempt->project->kept->changes;
    return text_format(arena, ".bx-%s-%td%s", attempt->token,
                       changes_find(all, change->path) - all->items, staged ? ".new" : "");
}

/* A replaced file keeps its owner and group. A new file that root creates gets those of its
 * directory. */
static struct write_options owner_for(int parent, const char *name)
{
    struct stat owner;
    if (fstatat(parent, name, &owner, AT_SYMLINK_NOFOLLOW) < 0 &&
        (geteuid() != 0 || fstat(parent, &owner) < 0))
        return (struct write_options){0};
    return (struct write_options){.set_owner = true, .uid = owner.st_uid, .gid = owner.st_gid};
}

/* Copies the old file's extended attributes, such as an ACL or a security label, as far as the
 * caller may set them. File capabilities and integrity signatures are not copied. Setting some
 * attributes needs write permission, and an ACL changes the mode, so the mode is set last. */
static bool inherit_attributes(int parent, const char *name, const char *staged, mode_t mode)
{
    char names[4096];
    char value[4096];
    auto_fd old = S_ISREG(mode) ? project_open_file(parent, name) : -1;
    ssize_t length = old < 0 ? 0 : flistxattr(old, names, sizeof names);
    if (length <= 0)
        return true;
    auto_fd file = item_set_mode(parent, staged, 0600) ? project_open_file(parent, staged) : -1;
    for (const char *at = names; at < names + length; at += strlen(at) + 1) {
        ssize_t size = text_in_list(at, "security.capability security.ima security.evm", ' ')
                           ? -1
                           : fgetxattr(old, at, value, sizeof value);
        if (size >= 0)
            fsetxattr(file, at, value, (size_t)size, 0);
    }
    return fchmod(file, mode & 0777) == 0;
}

static bool stage_change(const struct attempt *attempt, const struct change *change, int parent,
                         struct error *error)
{
    auto_arena arena = {0};
    const char *name = path_name(change->path);
    const char *staged = attempt_name(attempt, &arena, change, true);
    struct writer writer = {attempt->project->kept, .owner = owner_for(parent, name),
                            .flush = attempt->pending.count <= MOST_FLUSHED};
    if (parent < 0 || !writer_make(&writer, parent, staged, change) ||
        !inherit_attributes(parent, name, staged, change->new.mode))
        return fail_errno(error, "cannot write %s", change->path);
    if (!S_ISDIR(change->new.mode))
        return true;
    struct changes below = changes_below(&attempt->pending, change);
    auto_fd top = fd_open_beneath(parent, staged, O_PATH | O_DIRECTORY);
    return writer_write_tree(&writer, top, change->path, &below, error) &&
           (writer_finish_directory(&writer, parent, staged, &change->new) ||
            fail_errno(error, "cannot write %s", change->path));
}

bool attempt_stage(const struct attempt *attempt, struct changes *staged, struct error *error)
{
    for_each (change, &attempt->pending) {
        auto_arena arena = {0};
        if (!change->new.mode || !change_kind(change) ||
            (staged->count > 0 && path_below(change->path, staged->items[staged->count - 1].path)))
            continue;
        auto_fd parent = project_open_parent(attempt->project, change->path);
        if (S_ISDIR(change->new.mode) &&
            S_ISDIR(side_of(&arena, parent, path_name(change->path)).mode))
            continue;
        if (!stage_change(attempt, change, parent, error))
            return false;
        vector_push(attempt->project->kept->arena, staged, *change);
    }
    return true;
}

/* If the change's path is a directory on the host now, opens its parent. Otherwise returns -1. */
static int open_parent_of_directory(const struct attempt *attempt, const struct change *change,
                                    struct stat *info)
{
    auto_fd parent = S_ISDIR(change->old.mode) || S_ISDIR(change->new.mode)
                         ? project_open_parent(attempt->project, change->path)
                         : -1;
    return parent >= 0 &&
                   fstatat(parent, path_name(change->path), info, AT_SYMLINK_NOFOLLOW) == 0 &&
                   S_ISDIR(info->st_mode)
               ? fd_take(&parent)
               : -1;
}

bool attempt_unlock(const struct attempt *attempt, struct error *error)
{
    for_each (change, &attempt->pending) {
        struct stat info;
        auto_fd parent = open_parent_of_directory(attempt, change, &info);
        if (parent >= 0 && (info.st_mode & S_IRWXU) != S_IRWXU &&
            !item_set_mode(parent, path_name(change->path), (info.st_mode & 07777) | S_IRWXU))
            return fail_errno(error, "cannot write %s", change->path);
    }
    return true;
}

bool attempt_set_modes(const struct attempt *attempt, bool succeeded, struct error *error)
{
    for (size_t i = attempt->pending.count; i-- > 0;) {
        const struct change *change = &attempt->pending.items[i];
        const struct side *side = succeeded ? &change->new : &change->old;
        struct stat info;
        auto_fd parent =
            S_ISDIR(side->mode) ? open_parent_of_directory(attempt, change, &info) : -1;
        if (parent >= 0 && (succeeded || info.st_mode == (side->mode | S_IRWXU)) &&
            !writer_finish_directory(&(struct writer){0}, parent, path_name(change->path), side))
            return fail_errno(error, "cannot write %s", change->path);
    }
    return true;
}

bool attempt_flush(const struct attempt *attempt, struct error *error)
{
    bool flushed = true;
    if (attempt->pending.count > MOST_FLUSHED) {
        for_each_in (root, attempt->project->roots)
            flushed = flushed && (*root < 0 || syncfs(*root) == 0);
        return flushed || fail_errno(error, "cannot flush the project");
    }
    for_each (change, &attempt->pending) {
        auto_arena arena = {0};
        auto_fd directory = project_open_path(attempt->project, path_parent(&arena, change->path),
                                              O_RDONLY | O_DIRECTORY);
        /* Not every file system can flush a directory. */
        if (directory >= 0)
            fsync(directory);
    }
    return true;
}
