/* Covers single files and directories of a mount: hidden secrets, cleaned configuration, and what
 * must stay as it is on the host. */
#include "backends/api/sandbox_fs.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/mount/calls.h"
#include "backends/runtime/mount/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

enum { MOST_OUTLINED = 20000, DEEPEST = 64, MOST_BLANK_LINES = 65536 };

/* Every dotenv, npm and netrc parser reads a file of newlines as an empty configuration. */
static bool write_blank_lines(int file, size_t size)
{
    char lines[4096];
    memset(lines, '\n', sizeof lines);
    for (size_t left = MIN(size, MOST_BLANK_LINES); left > 0; left -= MIN(left, sizeof lines))
        if (!fd_write_all(file, lines, MIN(left, sizeof lines)))
            return false;
    return true;
}

/* Makes a blank file that agrees with the original in all that git looks at before it reads one:
 * type, size, time and executable bit. */
static bool stub(struct staging *staging, int original, int parent, const char *name, int depth,
                 int *budget)
{
    struct stat info;
    if (fstat(original, &info) < 0)
        return false;
    if (depth > DEEPEST || --*budget < 0) {
        errno = E2BIG;
        return false;
    }
    if (S_ISLNK(info.st_mode)) {
        const char *target = path_link_target(staging->arena, original, "");
        return target && symlinkat(target, parent, name) == 0;
    }
    if (!S_ISDIR(info.st_mode)) {
        auto_fd file = staging_make_file(staging, parent, name, (info.st_mode & 0777) | S_IRUSR);
        return file >= 0 && (depth > 0 || write_blank_lines(file, (size_t)info.st_size)) &&
               ftruncate(file, info.st_size) == 0 &&
               futimens(file, (struct timespec[]){info.st_atim, info.st_mtim}) == 0;
    }
    auto_fd copy = staging_make_directory(staging, parent, name, 0755)
                       ? fd_open_beneath(parent, name, O_PATH)
                       : -1;
    auto_dir dir = dir_open(original, ".");
    for (const struct dirent *entry; copy >= 0 && dir && (entry = dir_next(dir));) {
        auto_fd child = openat(dirfd(dir), entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (child >= 0 && !stub(staging, child, copy, entry->d_name, depth + 1, budget))
            return false;
    }
    return copy >= 0;
}

static bool write_replacement(struct staging *staging, int parent, const char *name,
                              const char *content)
{
    auto_fd file = staging_make_file(staging, parent, name, 0644);
    return file >= 0 && fd_write_all(file, content, strlen(content));
}

/* Returns no content that the command could not have read itself. A project's links and includes
 * choose which files get a cleaned copy, and root can read them all. */
const char *mask_content(const struct identity *identity, const struct plan_mask *mask,
                         const struct stat *info)
{
    bool readable = !identity_is_root(identity) || (info->st_mode & S_IROTH) ||
                    info->st_uid == identity->host_uid;
    return mask->content && readable ? mask->content : "";
}

/* It is on the run's disk and stays writable, since git keeps temporary files there. */
static int replacement_directory(struct staging *staging, const struct plan_file *files)
{
    const char *name = staging_name(staging, "disk/");
    bool made = staging_make_directory(staging, AT_FDCWD, name, 0755);
    for (; made && files->path; files++)
        made = write_replacement(staging, AT_FDCWD, path_join(staging->arena, name, files->path),
                                 files->content);
    return made ? tree_clone(AT_FDCWD, name) : -1;
}

static int replacement_tree(struct staging *staging, const struct plan_mask *mask, int original,
                            const struct stat *info)
{
    if (mask->kind == MASK_FREEZE)
        return tree_clone(original, "");
    const char *name = staging_name(staging, "");
    int budget = MOST_OUTLINED;
    bool made = mask->kind == MASK_STUB ? stub(staging, original, AT_FDCWD, name, 0, &budget)
                : S_ISDIR(info->st_mode)
                    ? staging_make_directory(staging, AT_FDCWD, name, 0755)
                    : write_replacement(staging, AT_FDCWD, name,
                                        mask_content(staging->identity, mask, info));
    return made ? tree_clone(AT_FDCWD, name) : -1;
}

int mask_make_stand_in(const struct identity *identity, const struct plan_mask *mask, int original,
                       const struct stat *info, unsigned *names)
{
    auto_arena arena = {0};
    struct staging staging = {.arena = &arena, .identity = identity, .names = *names};
    auto_fd tree = mask->files ? replacement_directory(&staging, mask->files)
                               : replacement_tree(&staging, mask, original, info);
    *names = staging.names;
    return tree >= 0 && (mask->files || tree_restrict(tree, MOUNT_READ_ONLY, true)) ? fd_take(&tree)
                                                                                    : -1;
}

/* Makes each directory above a mask a mount point, which cannot be renamed. Otherwise the command
 * could move a mask's directory aside, and put its own hooks, or nothing, where the next run
 * expects the secret. */
bool mask_bind_parents(int top, const char *relative)
{
    auto_arena arena = {0};
    for (const char *slash = relative; (slash = strchr(slash, '/')); slash++) {
        struct statx info;
        auto_fd directory =
            fd_open_beneath(top, text_copy(&arena, relative, (size_t)(slash - relative)), O_PATH);
        if (directory < 0 || statx(directory, "", AT_EMPTY_PATH, 0, &info) < 0)
            return false;
        if (info.stx_attributes & STATX_ATTR_MOUNT_ROOT)
            continue;
        auto_fd tree = tree_clone(directory, "");
        if (tree < 0 || !tree_attach(tree, directory, ""))
            return false;
    }
    return true;
}

/* In a private copy the file itself is rewritten, so that `git config` can go on to replace it. */
static bool replace_in_place(struct staging *staging, int top, const char *relative,
                             const char *content)
{
    auto_fd parent = fd_open_beneath(top, path_parent(staging->arena, relative), O_PATH);
    return parent >= 0 && staging_is_private(staging, parent) &&
           (unlinkat(parent, path_name(relative), 0) == 0 || errno == ENOENT) &&
           write_replacement(staging, parent, path_name(relative), content);
}

static bool apply_mask(struct staging *staging, const struct plan_mount *mount, int top,
                       const struct plan_mask *mask, const char *relative)
{
    struct stat info;
    auto_fd original = fd_open_beneath(top, relative, O_PATH | O_NOFOLLOW);
    /* If the file cannot be made, `bx apply` still holds back what it was to prevent. */
    if (original < 0 && errno == ENOENT && mask->creates) {
        if (mount->kind == MOUNT_COW || mount->kind == MOUNT_COPY)
            replace_in_place(staging, top, relative, mask->content);
        return true;
    }
    if (original < 0)
        return errno == ENOENT || errno == ENOTDIR ||
               (errno == ELOOP && layers_replace(staging->plan, mount, relative));
    /* A kept run has changed the replacement, so its version stays. */
    if (mask->kind == MASK_REPLACE && layers_replace(staging->plan, mount, relative))
        return true;
    if (mount->kind == MOUNT_RW) {
        fd_close(&original);
        if (!mask_bind_parents(top, relative) ||
            (original = fd_open_beneath(top, relative, O_PATH | O_NOFOLLOW)) < 0)
            return false;
    }
    if (fstat(original, &info) < 0)
        return false;
    if (mask->files) {
        auto_fd tree = S_ISDIR(info.st_mode) ? replacement_directory(staging, mask->files) : -1;
        return !S_ISDIR(info.st_mode) || (tree >= 0 && tree_attach(tree, original, ""));
    }
    if (mask->kind == MASK_REPLACE && (mount->kind == MOUNT_COW || mount->kind == MOUNT_COPY) &&
        replace_in_place(staging, top, relative, mask_content(staging->identity, mask, &info)))
        return true;
    auto_fd tree = replacement_tree(staging, mask, original, &info);
    return tree >= 0 && tree_restrict(tree, MOUNT_READ_ONLY, true) &&
           tree_attach(tree, original, "");
}

/* A grant of that very path is not masked, since the user has chosen it. */
const char *mask_within(const struct plan_mask *mask, const struct plan_mount *mount)
{
    if (!mount->source || (mask->kind == MASK_FREEZE && mount->kind != MOUNT_RW))
        return NULL;
    const char *relative = path_below(mask->path, mount->source);
    return relative && *relative ? relative : NULL;
}

bool has_masks(const struct plan *plan, const struct plan_mount *mount)
{
    for_each (mask, &plan->masks)
        if (mask_within(mask, mount))
            return true;
    return false;
}

bool mount_can_get_masks(const struct plan *plan, const struct plan_mount *mount)
{
    return mount_follows_host(mount) || (mount->kind == MOUNT_RW && S_ISDIR(mount->info.st_mode)) ||
           (mount->kind == MOUNT_SYSTEM && has_masks(plan, mount));
}

bool apply_masks(struct staging *staging, const struct plan_mount *mount, int top,
                 struct error *error)
{
    for (enum mask_kind kind = 0; kind < MASK_KINDS; kind++) {
        for_each (mask, &staging->plan->masks) {
            const char *relative = mask->kind == kind ? mask_within(mask, mount) : NULL;
            if (!relative || apply_mask(staging, mount, top, mask, relative))
                continue;
            if (errno == E2BIG)
                return fail(error,
                            "cannot hide %s: git may track files in it, and it has more than "
                            "%d entries or %d levels",
                            mask->path, MOST_OUTLINED, DEEPEST);
            /* The command cannot reach what init cannot, unless it owns a directory on the way and
             * changes its mode. */
            if (errno != EACCES || !mount_is_system(mount))
                return fail_errno(error, "cannot protect %s", mask->path);
        }
    }
    return true;
}
