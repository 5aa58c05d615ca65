/* Whether the project is still as a kept run found it. Only the changed paths are looked at. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/kept.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

int kept_open_project(const struct kept *kept, struct error *error)
{
    int project = fd_open(AT_FDCWD, kept->workspace, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (project < 0)
        error_set_errno(error, "cannot open the project %s", kept->workspace);
    return project;
}

bool kept_is_being_applied(const struct kept *kept)
{
    return faccessat(kept->directory, "applying", F_OK, 0) == 0;
}

static bool is_as_wanted(const struct kept *kept, const struct side *wanted, const struct side *now,
                         int parent, const char *name, bool resuming)
{
    mode_t compared = S_IFMT | 0777;
    if ((wanted->mode & compared) != (now->mode & compared) || wanted->size != now->size)
        return false;
    if (!S_ISREG(now->mode))
        return !S_ISLNK(now->mode) || text_equal(wanted->link, now->link);
    auto_fd kept_bytes = kept_open_blob(kept, wanted->blob);
    auto_fd bytes = fd_open_beneath(parent, name, O_RDONLY | O_NONBLOCK);
    return bytes < 0 ? resuming && !(now->mode & S_IRUSR) : same_bytes(kept_bytes, bytes);
}

/* What the host has put in a directory since would be lost with it. */
static bool holds_only_known(const struct kept *kept, const struct change *change, int parent)
{
    auto_arena arena = {0};
    auto_dir dir = dir_open(parent, path_name(change->path));
    for (const struct dirent *entry; dir && (entry = dir_next(dir));)
        if (!changes_find(&kept->changes, path_join(&arena, change->path, entry->d_name)))
            return false;
    return dir != NULL;
}

static enum standing directory_standing(const struct kept *kept, const struct change *change,
                                        const struct side *now, int parent, bool resuming)
{
    if (!S_ISDIR(change->new.mode))
        return S_ISDIR(change->old.mode) && holds_only_known(kept, change, parent)
                   ? STANDING_PENDING
                   : STANDING_CONFLICT;
    /* Its mode is set last, and while it is filled it is open to its owner. */
    bool expected = resuming || !S_ISDIR(change->old.mode) || !change_kind(change) ||
                    (now->mode == change->old.mode && !change->stale) ||
                    now->mode == change->new.mode;
    return expected ? STANDING_PENDING : STANDING_CONFLICT;
}

/* A prompt or an editor rewrites git's index all the time, and changes nothing in it. */
static bool is_refreshed_index(const struct kept *kept, const struct change *change, int parent)
{
    auto_fd old = change->old.blob && text_ends_with(change->path, ".git/index")
                      ? kept_open_blob(kept, change->old.blob)
                      : -1;
    auto_fd now = old < 0 ? -1 : fd_open_beneath(parent, "index", O_RDONLY | O_NONBLOCK);
    return now >= 0 && same_git_index(old, now);
}

enum standing change_standing(const struct kept *kept, int project, const struct change *change,
                              bool resuming)
{
    auto_arena arena = {0};
    const char *above = path_parent(&arena, change->path);
    const char *name = path_name(change->path);
    auto_fd parent = fd_open_beneath(project, above, O_PATH | O_DIRECTORY);
    struct side now = side_of(&arena, parent, name);
    if (S_ISDIR(now.mode))
        return directory_standing(kept, change, &now, parent, resuming);
    if (is_as_wanted(kept, &change->new, &now, parent, name, resuming))
        return STANDING_DONE;
    /* Its directory is gone, or has become a link, and the run does not make it. */
    const struct change *maker = parent < 0 ? changes_find(&kept->changes, above) : NULL;
    if (parent < 0 && !(maker && S_ISDIR(maker->new.mode) && !S_ISDIR(maker->old.mode)))
        return STANDING_CONFLICT;
    /* A directory and a file cannot take each other's place in one step. */
    if (resuming && !now.mode && S_ISDIR(change->old.mode) != S_ISDIR(change->new.mode))
        return STANDING_PENDING;
    return !change->stale &&
                   (side_is_intact(&change->old, &now) || is_refreshed_index(kept, change, parent))
               ? STANDING_PENDING
               : STANDING_CONFLICT;
}
