/* Copies a host directory to the run's disk, whose size limit bounds the work. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/units.h"
#include "backends/runtime/mount/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define QUICK_BYTES (128 * MIB)

enum { DEEPEST = 256, QUICK_ENTRIES = 10000 };

struct copy {
    struct staging *staging;
    struct error *error;
};

static bool copy_bytes(int from, int to)
{
    ssize_t moved;
    do
        moved = sendfile(to, from, NULL, GIB);
    while (moved > 0);
    if (moved == 0 || errno != EINVAL)
        return moved == 0;
    char chunk[16384];
    while ((moved = read(from, chunk, sizeof chunk)) > 0)
        if (!fd_write_all(to, chunk, (size_t)moved))
            return false;
    return moved == 0;
}

/* A file that the caller cannot read becomes an unreadable one, so that it does not look deleted.
 */
static bool copy_file(struct staging *staging, int from, int to, const char *name, mode_t mode,
                      bool blank)
{
    struct stat info;
    auto_fd source = openat(from, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (source < 0 && errno != EACCES)
        return false;
    bool readable = source >= 0 && fstat(source, &info) == 0 && S_ISREG(info.st_mode);
    auto_fd copy = staging_make_file(staging, to, name, readable ? mode : 0);
    return copy >= 0 &&
           (!readable || (blank ? ftruncate(copy, info.st_size) == 0 : copy_bytes(source, copy)));
}

static bool copy_link(struct staging *staging, int from, int to, const char *name)
{
    auto_arena arena = {0};
    const char *target = path_link_target(&arena, from, name);
    return target && symlinkat(target, to, name) == 0 && identity_give(staging->identity, to, name);
}

static bool copy_entries(struct copy *copy, DIR *from, int to, const char *path, int depth);

/* A hidden file is not copied. Under its mask, the command could get it kept by renaming a
 * directory above it. */
static bool is_hidden(const struct staging *staging, const char *path)
{
    for_each (mask, &staging->plan->masks)
        if (mask->kind >= MASK_STUB && path_below(path, mask->path))
            return true;
    return false;
}

static bool copy_entry(struct copy *copy, int from, int to, const char *path, int depth)
{
    const char *name = path_name(path);
    struct stat info;
    bool made = fstatat(from, name, &info, AT_SYMLINK_NOFOLLOW) == 0;
    if (made && S_ISDIR(info.st_mode)) {
        auto_dir source = text_in_list(path, "/proc /sys /dev", ' ') ? NULL : dir_open(from, name);
        made = staging_make_directory(copy->staging, to, name, source ? info.st_mode & 01777 : 0);
        auto_fd inside = made ? fd_open_beneath(to, name, O_PATH) : -1;
        made = inside >= 0;
        if (made && source && !copy_entries(copy, source, inside, path, depth + 1))
            return false;
    } else if (made && S_ISREG(info.st_mode)) {
        made = copy_file(copy->staging, from, to, name, info.st_mode & 0777,
                         is_hidden(copy->staging, path));
    } else if (made && S_ISLNK(info.st_mode)) {
        made = copy_link(copy->staging, from, to, name);
    } else if (made) {
        return true; /* sockets, FIFOs and devices are not copied */
    }
    /* The times are copied because make compares them. A file that has gone meanwhile is left out.
     */
    if (made && utimensat(to, name, (struct timespec[]){info.st_atim, info.st_mtim},
                          AT_SYMLINK_NOFOLLOW) == 0)
        return true;
    return errno == ENOENT || fail_errno(copy->error, "cannot copy %s", path);
}

static bool copy_entries(struct copy *copy, DIR *from, int to, const char *path, int depth)
{
    if (depth > DEEPEST)
        return fail(copy->error, "cannot copy %s: it is more than %d levels deep", path, DEEPEST);
    for (const struct dirent *entry; (entry = dir_next(from));) {
        auto_arena arena = {0};
        if (!copy_entry(copy, dirfd(from), to, path_join(&arena, path, entry->d_name), depth))
            return false;
    }
    return true;
}

/* Subtracts the tree's entries and bytes from the budgets. Returns false once either runs out. */
static bool fits(int parent, const char *name, int depth, int64_t *entries, int64_t *bytes)
{
    auto_dir dir = dir_open(parent, name);
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        struct stat info = {0};
        fstatat(dirfd(dir), entry->d_name, &info, AT_SYMLINK_NOFOLLOW);
        *bytes -= info.st_size + (int64_t)(4 * KIB);
        if (--*entries < 0 || *bytes < 0 || depth == DEEPEST ||
            (S_ISDIR(info.st_mode) && !fits(dirfd(dir), entry->d_name, depth + 1, entries, bytes)))
            return false;
    }
    return true;
}

bool copy_is_quick(const struct staging *staging, int source)
{
    return fits(source, ".", 0, &(int64_t){QUICK_ENTRIES},
                &(int64_t){(int64_t)MIN(staging->plan->policy->disk_bytes / 4, QUICK_BYTES)});
}

bool copy_tree(struct staging *staging, const struct plan_mount *mount, int source,
               const char *destination, struct error *error)
{
    struct copy copy = {.staging = staging, .error = error};
    auto_dir from = dir_open(source, ".");
    auto_fd to = open(destination, O_PATH | O_CLOEXEC);
    if (!from || to < 0)
        return fail_errno(error, "cannot copy it");
    if (copy_entries(&copy, from, to, mount->source, 0))
        return true;
    if (error->number != ENOSPC)
        return false;
    uint64_t limit = staging->plan->policy->disk_bytes;
    const char *below = host_mount_below(staging->host, mount->source);
    error_set(
        error, "%sa copy does not fit in the disk limit of %s",
        mount->kind == MOUNT_COPY ? ""
        : below ? text_format(staging->arena, "overlayfs cannot show the mount at %s, and ", below)
                : "overlayfs cannot be used on it, and ",
        units_size(staging->arena, limit));
    return fail_advising(error, "raise the limit with --disk %s, or grant a smaller directory",
                         units_size(staging->arena, limit * 4));
}
