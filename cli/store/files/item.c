/* Checks an item's path and link, and writes an item to a directory. */
#include "cli/store/files/item.h"

#include "backends/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

ssize_t item_read_descriptor(void *source, void *into, size_t size)
{
    return TEMP_FAILURE_RETRY(read(*(int *)source, into, size));
}

const char *item_clean_path(struct arena *arena, const char *path)
{
    struct builder clean = {.arena = arena};
    if (*path == '/' || text_in_list("..", path, '/'))
        return NULL;
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 1 && *path == '.')
            continue;
        builder_append(&clean, "/", clean.length > 0);
        builder_append(&clean, path, length);
    }
    return builder_text(&clean);
}

bool item_check_depth(const char *path, struct error *error)
{
    auto_arena arena = {0};
    return text_split(&arena, path, "/").count <= DEEPEST_ITEM ||
           fail(error, "%.300s is more than %d levels deep", path, DEEPEST_ITEM);
}

/* ".." is allowed only at the start of the link. After a name, which may itself be a link, it could
 * lead anywhere. */
bool item_link_stays_inside(const char *path, const char *link)
{
    if (*link == '/')
        return false;
    for (; text_after(link, "../") || text_after(link, "./") || text_equal(link, "..");
         link += strspn(link, "."), link += strspn(link, "/")) {
        if (link[1] == '.' && !(path = strchr(path, '/')))
            return false;
        path += link[1] == '.';
    }
    return !text_in_list("..", link, '/');
}

bool item_copy(const struct item *item, int file)
{
    char chunk[65536];
    off_t size = 0;
    bool in_hole = false;
    for (ssize_t got; (got = item->read(item->source, chunk, sizeof chunk)) != 0; size += got) {
        if (got < 0)
            return false;
        in_hole = got == sizeof chunk && bytes_are_zero(chunk, sizeof chunk);
        if (in_hole ? lseek(file, got, SEEK_CUR) < 0 : !fd_write_all(file, chunk, (size_t)got))
            return false;
    }
    return !in_hole || ftruncate(file, size) == 0;
}

bool item_chown(int parent, const char *name, const struct write_options *options)
{
    const int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
    return !options->set_owner || fchownat(parent, name, options->uid, options->gid, flags) == 0 ||
           (errno != ENOSPC && errno != EDQUOT &&
            (fchownat(parent, name, (uid_t)-1, options->gid, flags) == 0 || errno == EPERM ||
             errno == EINVAL));
}

bool item_set_mode(int parent, const char *name, mode_t mode)
{
    auto_fd file = fd_open_beneath(parent, name, O_PATH);
    return file >= 0 && chmod(fd_name(file).path, mode) == 0;
}

static bool write_temporary(const struct item *item, int parent,
                            const struct write_options *options)
{
    if (S_ISLNK(item->mode))
        return symlinkat(item->link, parent, options->temporary) == 0 &&
               item_chown(parent, options->temporary, options);
    auto_fd file =
        options->unnamed ? openat(parent, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600) : -1;
    const bool named = file < 0;
    if (named)
        file = openat(parent, options->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file >= 0 && item_copy(item, file) &&
           (named || linkat(AT_FDCWD, fd_name(file).path, parent, options->temporary,
                            AT_SYMLINK_FOLLOW) == 0) &&
           item_chown(file, "", options) && fchmod(file, item->mode & 0777) == 0;
}

const char *item_temporary_name(struct arena *arena)
{
    return text_format(arena, ".bx-%s", text_unique_id(arena));
}

bool item_install(const struct item *item, int parent, const char *name,
                  const struct write_options *options)
{
    const struct timespec times[] = {item->mtime, item->mtime};
    const char *temporary = options->temporary;
    /* A bx that was killed may have left the temporary file. */
    unlinkat(parent, temporary, 0);
    if (write_temporary(item, parent, options) &&
        (!options->keep_time || utimensat(parent, temporary, times, AT_SYMLINK_NOFOLLOW) == 0) &&
        (options->place ? options->place(options->context, item, parent, name)
                        : renameat(parent, temporary, parent, name) == 0))
        return true;
    int number = errno;
    unlinkat(parent, temporary, 0);
    errno = number;
    return false;
}
