/* Private directories, and atomic creation and removal of what is in them. */
#include "backends/base/store.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#define DRAFT "draft-"

/* After `sudo -E`, root must neither trust the user's cache nor leave its own files in it. */
static bool is_ours(struct arena *arena, const char *path)
{
    struct stat info;
    while (stat(path, &info) < 0 && !text_equal(path, "/"))
        path = path_parent(arena, path);
    return stat(path, &info) == 0 && (info.st_uid == geteuid() || (info.st_mode & S_ISVTX));
}

int store_open(struct arena *arena, enum user_directory which, const char *name)
{
    struct stat info;
    const char *path = path_in_user_directory(arena, which, path_join(arena, "bx", name));
    if (!path || !is_ours(arena, path)) {
        errno = path ? EACCES : ENOENT;
        return -1;
    }
    auto_fd store =
        path_make_private(arena, path) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (store < 0 || fstat(store, &info) < 0)
        return -1;
    errno = EACCES;
    return info.st_uid == geteuid() && !(info.st_mode & (S_IWGRP | S_IWOTH)) ? fd_take(&store) : -1;
}

int store_require(struct arena *arena, enum user_directory which, const char *name,
                  const char *what, struct error *error)
{
    int store = store_open(arena, which, name);
    int number = errno;
    if (store >= 0)
        return store;
    const char *path = path_in_user_directory(arena, which, path_join(arena, "bx", name));
    errno = number;
    error_set_errno(error, "cannot keep %s in %s", what, path ? path : "a home directory");
    error_advise(error, "it must be yours, and writable by nobody else; %s names another place",
                 path_variable_of(which));
    return -1;
}

int store_draft(int store)
{
    return openat(store, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0644);
}

static const char *draft_name(struct arena *arena)
{
    uint64_t number;
    if (getrandom(&number, sizeof number, GRND_NONBLOCK) != sizeof number)
        number = (uint64_t)getpid();
    return text_format(arena, DRAFT "%016jx", (uintmax_t)number);
}

bool store_commit(int store, int draft, const char *name)
{
    auto_arena arena = {0};
    if (fchmod(draft, 0644) < 0 || fdatasync(draft) < 0)
        return false;
    if (linkat(AT_FDCWD, fd_name(draft).path, store, name, AT_SYMLINK_FOLLOW) == 0)
        return true;
    /* linkat(2) cannot replace a file, so the draft gets a temporary name and is renamed. A kill
     * could leave that name behind, so it is used only in this case. */
    const char *temporary =
        errno == EEXIST ? text_format(&arena, "new-%s", draft_name(&arena)) : NULL;
    return temporary &&
           linkat(AT_FDCWD, fd_name(draft).path, store, temporary, AT_SYMLINK_FOLLOW) == 0 &&
           renameat(store, temporary, store, name) == 0;
}

bool store_put(int store, const char *name, const void *bytes, size_t length)
{
    auto_fd draft = store_draft(store);
    return draft >= 0 && fd_write_all(draft, bytes, length) && store_commit(store, draft, name);
}

int store_draft_directory(struct arena *arena, int store, const char **name)
{
    /* Until the directory is locked, store_sweep in another process can remove it. It is then made
     * again. */
    for (int attempt = 0; attempt < 8; attempt++) {
        if (mkdirat(store, *name = draft_name(arena), 0700) < 0)
            return -1;
        auto_fd draft = openat(store, *name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (draft >= 0 && flock(draft, LOCK_EX) == 0 && faccessat(store, *name, F_OK, 0) == 0)
            return fd_take(&draft);
    }
    return -1;
}

bool store_remove_directory(int store, const char *name)
{
    auto_arena arena = {0};
    const char *temporary = draft_name(&arena);
    if (renameat(store, name, store, temporary) < 0)
        return errno == ENOENT;
    /* This can fail if store_sweep in another process is removing it too. That sweep or the next
     * then removes the rest. */
    tree_remove(store, temporary);
    return true;
}

void store_sweep(int store)
{
    auto_dir dir = dir_open(store, ".");
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        auto_fd draft = text_after(entry->d_name, DRAFT)
                            ? openat(store, entry->d_name, O_RDONLY | O_CLOEXEC)
                            : -1;
        if (draft >= 0 && flock(draft, LOCK_EX | LOCK_NB) == 0)
            tree_remove(store, entry->d_name);
    }
}

const char *store_stamp(struct arena *arena, const struct stat *info)
{
    return text_format(arena, "%ju %jd %jd.%ld", (uintmax_t)info->st_ino, (intmax_t)info->st_size,
                       (intmax_t)info->st_ctim.tv_sec, info->st_ctim.tv_nsec);
}

const char *store_digest(struct arena *arena, const void *bytes, size_t length)
{
    unsigned char hash[16];
    crypto_generichash(hash, sizeof hash, bytes, length, NULL, 0);
    size_t size = 2 * sizeof hash + 1;
    return sodium_bin2hex(arena_alloc(arena, size), size, hash, sizeof hash);
}
