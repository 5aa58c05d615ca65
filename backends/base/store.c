/* Private cache directories. */
#include "backends/base/store.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* After `sudo -E`, root must neither trust the user's cache nor leave its own files in it. */
static bool is_ours(struct arena *arena, const char *path)
{
    struct stat info;
    while (stat(path, &info) < 0 && !text_equal(path, "/"))
        path = path_parent(arena, path);
    return stat(path, &info) == 0 && (info.st_uid == geteuid() || (info.st_mode & S_ISVTX));
}

int store_open(struct arena *arena, const char *name)
{
    struct stat info;
    const char *path = path_in_user_directory(arena, USER_CACHE, path_join(arena, "bx", name));
    auto_fd store = path && is_ours(arena, path) && path_make_private(arena, path)
                        ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                        : -1;
    bool private = store >= 0 && fstat(store, &info) == 0 && info.st_uid == geteuid() &&
                   !(info.st_mode & (S_IWGRP | S_IWOTH));
    return private ? fd_take(&store) : -1;
}

bool store_put(int store, const char *name, const void *bytes, size_t length)
{
    /* It has no name until it is whole, so a kill leaves nothing half made. */
    auto_fd file = openat(store, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0644);
    if (file < 0 || !fd_write_all(file, bytes, length) || fchmod(file, 0644) < 0 ||
        fdatasync(file) < 0)
        return false;
    char fresh[32];
    snprintf(fresh, sizeof fresh, "new-%d", getpid());
    unlinkat(store, fresh, 0);
    return linkat(AT_FDCWD, fd_name(file).path, store, fresh, AT_SYMLINK_FOLLOW) == 0 &&
           renameat(store, fresh, store, name) == 0;
}

const char *store_stamp(struct arena *arena, const struct stat *info)
{
    return text_format(arena, "%ju %jd %jd.%ld", (uintmax_t)info->st_ino, (intmax_t)info->st_size,
                       (intmax_t)info->st_ctim.tv_sec, info->st_ctim.tv_nsec);
}
