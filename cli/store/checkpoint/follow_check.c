/* Tells from the host's times alone that nothing has to follow; see follow.h. This takes no lock,
 * and enters no directory that only the sandbox has. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/checkpoint/follow.h"

#include <errno.h>
#include <fcntl.h>

enum { DEEPEST = 256 };

static bool is_newer(int parent, const char *name, int64_t since_ns, struct stat *info)
{
    *info = (struct stat){0};
    return fstatat(parent, name, info, AT_SYMLINK_NOFOLLOW) < 0
               ? errno != ENOENT
               : nanoseconds_of(info->st_ctim) >= since_ns;
}

/* A name that the host has added or removed shows in the time of its directory. */
static bool is_newer_below(int layer, int host, const char *name, int64_t since_ns, int depth)
{
    struct stat info;
    if (is_newer(host, name, since_ns, &info) || depth > DEEPEST)
        return true;
    if (!S_ISDIR(info.st_mode))
        return false;
    auto_dir dir = dir_open(layer, name);
    if (!dir)
        return errno != ENOTDIR && errno != ELOOP && errno != ENOENT;
    auto_fd inside = fd_open_beneath(host, name, O_PATH | O_DIRECTORY);
    for (const struct dirent *entry; (entry = dir_next(dir));)
        if (is_newer_below(dirfd(dir), inside, entry->d_name, since_ns, depth + 1))
            return true;
    return false;
}

static bool has_newer_path(const struct project *project, struct index *index, int64_t since_ns)
{
    bool found = false;
    for (size_t at = 0; !found && at < index->count; at++) {
        auto_arena arena = {0};
        const char *path;
        const int top = project->roots[kept_locate(project->kept, index_path(index, at), &path)];
        for (struct stat info; !found && *path; path = path_parent(&arena, path))
            found = is_newer(top, path, since_ns, &info);
    }
    index_close(index);
    return found;
}

static bool has_newer_kept_path(const struct checkpoints *checkpoints, int64_t since_ns)
{
    const struct chain *chain = &checkpoints->base->chain;
    struct index index = chain_open_applied(chain);
    if (has_newer_path(&checkpoints->project, &index, since_ns))
        return true;
    for_each (layer, chain)
        if (layer->summary.reverted > 0 &&
            (!chain_open_index(chain, layer, "reverted", &index) ||
             has_newer_path(&checkpoints->project, &index, since_ns)))
            return true;
    return false;
}

bool follow_may_be_needed(const struct checkpoints *checkpoints)
{
    const struct shared_saves *shared = checkpoints->shared;
    const struct written *written = &checkpoints->written;
    if (shared->follows_later && !checkpoints_have_command(checkpoints))
        return true;
    for (enum root root = 0; root < ROOTS; root++)
        if (written->layers[root] >= 0 &&
            is_newer_below(written->layers[root], written->hosts[root], ".", shared->followed_ns,
                           0))
            return true;
    return has_newer_kept_path(checkpoints, shared->followed_ns);
}
