/* Makes changes in four passes: unlock, remove, make, set modes. Every step is atomic and can be
 * repeated, and every path is opened beneath the root without following a link. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/kept.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

typedef bool step(const struct enactment *enactment, const struct change *change, int parent,
                  const char *name);

static bool unlock(const struct enactment *enactment, const struct change *change, int parent,
                   const char *name)
{
    struct stat info;
    (void)enactment, (void)change;
    return parent < 0 || fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
           !S_ISDIR(info.st_mode) || (info.st_mode & S_IRWXU) == S_IRWXU ||
           item_set_mode(parent, name, (info.st_mode & 07777) | S_IRWXU);
}

/* Somebody may be at work in the project meanwhile. */
static bool is_still_pending(const struct enactment *enactment, const struct change *change)
{
    bool pending = !enactment->on_host || change_standing(enactment->kept, enactment->root, change,
                                                          true) != STANDING_CONFLICT;
    errno = ESTALE;
    return pending;
}

static bool clear(const struct enactment *enactment, const struct change *change, int parent,
                  const char *name)
{
    struct stat info;
    if (parent < 0 || fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        (change->new.mode &&S_ISDIR(info.st_mode) == S_ISDIR(change->new.mode)))
        return true;
    if (!is_still_pending(enactment, change))
        return false;
    /* In a sandbox, a directory that the host has since added to just stays. */
    return unlinkat(parent, name, S_ISDIR(info.st_mode) ? AT_REMOVEDIR : 0) == 0 ||
           (errno == ENOTEMPTY && !enactment->on_host && !change->new.mode);
}

/* A file keeps its owner and its group. A new one gets its directory's, if root makes it. */
static struct placing placing_for(const struct enactment *enactment, int parent, const char *name)
{
    struct placing placing = enactment->placing;
    struct stat owner;
    if (enactment->on_host && (fstatat(parent, name, &owner, AT_SYMLINK_NOFOLLOW) == 0 ||
                               (geteuid() == 0 && fstat(parent, &owner) == 0))) {
        placing.give = true;
        placing.uid = owner.st_uid;
        placing.gid = owner.st_gid;
    }
    return placing;
}

static bool make(const struct enactment *enactment, const struct change *change, int parent,
                 const char *name)
{
    const struct side *new = &change->new;
    if (!new->mode || parent < 0)
        return !new->mode;
    struct placing placing = placing_for(enactment, parent, name);
    if (S_ISDIR(new->mode))
        return mkdirat(parent, name, S_IRWXU) == 0 ? item_give(parent, name, &placing)
                                                   : errno == EEXIST;
    auto_fd bytes = S_ISREG(new->mode) ? kept_open_blob(enactment->kept, new->blob) : -1;
    int64_t rest = (new->modified_ns % 1000000000 + 1000000000) % 1000000000;
    struct item item = {.mode = new->mode,
                        .mtime = {(new->modified_ns - rest) / 1000000000, rest},
                        .link = new->link,
                        .read = item_read_descriptor,
                        .source = &bytes};
    return (S_ISLNK(new->mode) || bytes >= 0) && is_still_pending(enactment, change) &&
           item_place(&item, parent, name, &placing);
}

/* A directory that has inherited the setgid bit keeps it. */
static bool set_mode(const struct enactment *enactment, const struct change *change, int parent,
                     const char *name)
{
    struct stat info;
    (void)enactment;
    return !S_ISDIR(change->new.mode) ||
           (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
            item_set_mode(parent, name, (change->new.mode & 01777) | (info.st_mode & S_ISGID)));
}

static bool pass(const struct enactment *enactment, const struct changes *changes, step *each,
                 bool backwards, struct error *error)
{
    for (size_t i = 0; i < changes->count; i++) {
        auto_arena arena = {0};
        const struct change *change = &changes->items[backwards ? changes->count - 1 - i : i];
        if ((each == unlock || each == set_mode) && !S_ISDIR(change->old.mode) &&
            !S_ISDIR(change->new.mode))
            continue;
        auto_fd parent = fd_open_beneath(enactment->root, path_parent(&arena, change->path),
                                         O_PATH | O_DIRECTORY);
        if (each(enactment, change, parent, path_name(change->path)))
            continue;
        return errno == ESTALE
                   ? fail(error, "%s has just been changed by something else", change->path)
                   : fail_errno(error, "cannot write %s", change->path);
    }
    return true;
}

bool enact(const struct enactment *enactment, const struct changes *changes, struct error *error)
{
    return pass(enactment, changes, unlock, false, error) &&
           pass(enactment, changes, clear, true, error) &&
           pass(enactment, changes, make, false, error) &&
           pass(enactment, changes, set_mode, true, error);
}
