/* Removes a tree of any depth with a bounded number of descriptors. */
#include "backends/base/tree.h"

#include "backends/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { DEEPEST = 32 };

struct removal {
    int top;
    unsigned moved;
};

static bool remove_entry(struct removal *removal, int parent, const char *name, int depth);

/* A directory that is too deep is moved to the top of the tree, and removed in a later pass. */
static bool move_to_top(struct removal *removal, int parent, const char *name)
{
    for (;;) {
        char new_name[32];
        snprintf(new_name, sizeof new_name, "lifted-%u", ++removal->moved);
        if (renameat2(parent, name, removal->top, new_name, RENAME_NOREPLACE) == 0)
            return true;
        if (errno != EEXIST)
            return false;
    }
}

static bool empty_directory(struct removal *removal, DIR *dir, int depth)
{
    unsigned moved;
    do {
        moved = removal->moved;
        rewinddir(dir);
        for (const struct dirent *entry; (entry = dir_next(dir));)
            if (!remove_entry(removal, dirfd(dir), entry->d_name, depth + 1))
                return false;
    } while (depth == 0 && moved != removal->moved);
    return true;
}

static bool remove_entry(struct removal *removal, int parent, const char *name, int depth)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return true;
    if (errno != EISDIR)
        return false;
    auto_fd handle = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (handle < 0)
        return false;
    /* A failure is ignored, since the caller may be able to empty a directory that it does not
     * own. */
    chmod(fd_name(handle).path, 0700);
    if (depth >= DEEPEST)
        return move_to_top(removal, parent, name);
    auto_dir dir = dir_open(handle, ".");
    if (depth == 0)
        removal->top = handle;
    return dir && empty_directory(removal, dir, depth) && unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

bool tree_remove(int directory, const char *name)
{
    return remove_entry(&(struct removal){.top = -1}, directory, name, 0);
}
