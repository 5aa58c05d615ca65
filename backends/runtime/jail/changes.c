/* Compares the sandbox's layer with the host's directory. A command has written the layer, so no
 * link in it is followed and its depth is bounded. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/jail/internal.h"

#include <fcntl.h>
#include <unistd.h>

enum { DEEPEST = 128 };

struct comparison {
    struct strings ignored; /* what bx itself has put there, relative to the workspace */
    bool whole;
};

static bool differs(const struct stat *now, const struct stat *before)
{
    /* A copy has lost its setuid bits, and a file that could not be read is empty with mode 0. */
    if (now->st_mode == S_IFREG && now->st_size == 0 && S_ISREG(before->st_mode))
        return false;
    return (now->st_mode ^ before->st_mode) & (S_IFMT | 0777) || now->st_size != before->st_size ||
           now->st_mtim.tv_sec != before->st_mtim.tv_sec ||
           now->st_mtim.tv_nsec != before->st_mtim.tv_nsec;
}

static uint64_t count_missing(int layer, int host)
{
    uint64_t missing = 0;
    auto_dir dir = dir_open(host, ".");
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        bool copied = entry->d_type == DT_REG || entry->d_type == DT_DIR || entry->d_type == DT_LNK;
        missing += copied && faccessat(layer, entry->d_name, F_OK, AT_SYMLINK_NOFOLLOW) < 0;
    }
    return missing;
}

/* `host` is -1 below a directory that is new. A deleted tree counts once, as does an empty new one.
 */
static uint64_t count_in(const struct comparison *comparison, DIR *layer, int host,
                         const char *path, int depth)
{
    uint64_t count = comparison->whole && host >= 0 ? count_missing(dirfd(layer), host) : 0;
    bool empty = true;
    for (const struct dirent *entry; (entry = dir_next(layer));) {
        auto_arena arena = {0};
        const char *name = entry->d_name;
        const char *relative = path_join(&arena, path, name);
        struct stat now;
        struct stat before;
        empty = false;
        if (strings_contain(&comparison->ignored, relative) ||
            fstatat(dirfd(layer), name, &now, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (!S_ISDIR(now.st_mode)) {
            count += host < 0 || fstatat(host, name, &before, AT_SYMLINK_NOFOLLOW) < 0 ||
                     differs(&now, &before);
            continue;
        }
        auto_fd original = host < 0 ? -1 : fd_open_beneath(host, name, O_PATH | O_DIRECTORY);
        auto_dir inside = depth < DEEPEST ? dir_open(dirfd(layer), name) : NULL;
        count +=
            inside ? count_in(comparison, inside, original, relative, depth + 1) : original < 0;
    }
    return count + (empty && host < 0 && depth > 0);
}

static void ignore(struct comparison *comparison, struct arena *arena, const char *relative)
{
    if (relative && *relative)
        vector_push(arena, &comparison->ignored, relative);
}

uint64_t changes_count(const struct plan *plan, int layer, bool whole)
{
    struct comparison comparison = {.whole = whole};
    /* Even `git status` rewrites this, to refresh the times in it. */
    ignore(&comparison, plan->arena, ".git/index");
    for_each (mask, &plan->masks)
        if (mask->kind == MASK_REPLACE)
            ignore(&comparison, plan->arena, path_below(mask->path, plan->workspace));
    for_each (mount, &plan->mounts)
        ignore(&comparison, plan->arena, path_below(mount->target, WORK_DIRECTORY));
    auto_fd host = open(plan->workspace, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_dir dir = dir_open(layer, ".");
    return dir ? count_in(&comparison, dir, host, "", 0) : 0;
}
