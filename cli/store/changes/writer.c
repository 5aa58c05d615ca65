/* Writes a tree in two passes. The first creates everything, parents first, and the second sets the
 * directories' modes and times. Every path is opened beneath the top without following a link. */
#include "cli/store/changes/writer.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Caches the directory of the previous entry, which is usually that of the next one too. */
struct cursor {
    int top, directory;
    const char *path;
    size_t length;
};

bool writer_copy(int from, int to)
{
    return item_copy(&(struct item){.read = item_read_descriptor, .source = &from}, to);
}

int writer_open_bytes(const struct writer *writer, const struct change *change)
{
    const char *relative;
    enum root root = kept_locate(writer->kept, change->path, &relative);
    return writer->sources ? fd_open_beneath(writer->sources[root], relative, O_RDONLY | O_NONBLOCK)
                           : kept_open_bytes(writer->kept, change, &change->new);
}

static bool set_time(const struct writer *writer, int parent, const char *name,
                     const struct side *side)
{
    int64_t rest = (side->modified_ns % 1000000000 + 1000000000) % 1000000000;
    struct timespec time = {(side->modified_ns - rest) / 1000000000, rest};
    return !writer->keep_times ||
           utimensat(parent, name, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW) == 0;
}

bool writer_make(const struct writer *writer, int parent, const char *name,
                 const struct change *change)
{
    const struct side *new = &change->new;
    if (S_ISDIR(new->mode))
        return mkdirat(parent, name, S_IRWXU) == 0 && item_chown(parent, name, &writer->owner);
    if (S_ISLNK(new->mode))
        return symlinkat(new->link, parent, name) == 0 &&
               item_chown(parent, name, &writer->owner) && set_time(writer, parent, name, new);
    auto_fd bytes = writer_open_bytes(writer, change);
    if (bytes >= 0 && writer->takes_bytes && (new->mode &S_IRUSR) &&
        linkat(AT_FDCWD, fd_name(bytes).path, parent, name, AT_SYMLINK_FOLLOW) == 0)
        return fchmod(bytes, new->mode & 0777) == 0 && set_time(writer, parent, name, new);
    auto_fd file =
        bytes < 0 ? -1 : openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file >= 0 && writer_copy(bytes, file) && item_chown(file, "", &writer->owner) &&
           fchmod(file, new->mode & 0777) == 0 && set_time(writer, parent, name, new) &&
           (!writer->flush || fsync(file) == 0);
}

bool writer_finish_directory(const struct writer *writer, int parent, const char *name,
                             const struct side *side)
{
    struct stat info;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    return set_time(writer, parent, name, side) &&
           ((info.st_mode & 01777) == (side->mode & 01777) ||
            item_set_mode(parent, name, (side->mode & 01777) | (info.st_mode & S_ISGID)));
}

/* If only one layer has a directory, as after the host has removed its own, overlayfs lists the
 * whiteouts in it as entries. An origin attribute on the directory prevents that. */
static bool make_whiteout(struct writer *writer, int parent, const char *name)
{
    if (mknodat(parent, name, S_IFCHR, 0) < 0) {
        writer->lacks_whiteouts = true;
        return errno != ENOSPC && errno != EDQUOT;
    }
    if (setxattr(fd_name(parent).path, "trusted.overlay.origin", "", 0, 0) < 0)
        setxattr(fd_name(parent).path, "user.overlay.origin", "", 0, 0);
    return true;
}

static bool write_entry(struct writer *writer, int parent, const char *name,
                        const struct change *change)
{
    struct stat info;
    if (writer->deletions == DELETIONS_MADE &&
        fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) == 0) {
        if (S_ISDIR(info.st_mode) && S_ISDIR(change->new.mode))
            return true;
        if (!tree_remove(parent, name))
            return false;
    }
    return change->new.mode
               ? writer_make(writer, parent, name, change)
               : writer->deletions != DELETIONS_AS_WHITEOUTS || make_whiteout(writer, parent, name);
}

static int enter_parent(struct cursor *cursor, const char *relative)
{
    auto_arena arena = {0};
    size_t length = (size_t)(path_name(relative) - relative);
    if (cursor->directory < 0 || length != cursor->length ||
        strncmp(relative, cursor->path, length) != 0) {
        fd_close(&cursor->directory);
        *cursor = (struct cursor){
            cursor->top,
            fd_open_beneath(cursor->top, path_parent(&arena, relative), O_PATH | O_DIRECTORY),
            relative, length};
    }
    return cursor->directory;
}

static const char *below_prefix(const struct change *change, const char *prefix)
{
    return *prefix                           ? path_below(change->path, prefix)
           : text_after(change->path, "../") ? NULL
                                             : change->path;
}

bool writer_write_tree(struct writer *writer, int top, const char *prefix,
                       const struct changes *changes, struct error *error)
{
    struct cursor cursor = {top, -1};
    const struct change *failed = NULL;
    const char *leaf =
        NULL; /* the last entry that is not a directory; nothing is written below it */
    for_each (change, changes) {
        const char *relative = below_prefix(change, prefix);
        if (failed || !relative || (leaf && path_below(change->path, leaf)))
            continue;
        leaf = S_ISDIR(change->new.mode) ? NULL : change->path;
        int parent = enter_parent(&cursor, relative);
        if (parent < 0 || !write_entry(writer, parent, path_name(relative), change))
            failed = change;
    }
    for (size_t i = changes->count; !failed && i-- > 0;) {
        const struct change *change = &changes->items[i];
        const char *relative = S_ISDIR(change->new.mode) ? below_prefix(change, prefix) : NULL;
        int parent = relative ? enter_parent(&cursor, relative) : -1;
        if (relative && (parent < 0 || !writer_finish_directory(writer, parent, path_name(relative),
                                                                &change->new)))
            failed = change;
    }
    fd_close(&cursor.directory);
    return !failed || fail_errno(error, "cannot write %s", failed->path);
}
