/* A directory that the host moves into place brings files whose times are old, and which the
 * command has never seen. Once an entry is added to it, its own times do not show the move either.
 *
 * But overlayfs stays with the directory that it first looked up, wherever that goes, and shows its
 * files under their own inode numbers. So the two are the same if they hold the same files. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/step.h"

#include <fcntl.h>
#include <unistd.h>

bool step_saw_directory(const struct step *step, const struct stage *stage, const char *path,
                        int host, int layer)
{
    auto_arena arena = {0};
    const char *relative;
    const struct view_mount *mount = step->trees[kept_locate(&step->kept, path, &relative)].mount;
    auto_fd seen =
        fd_open_beneath(stage->root, path_join(&arena, mount->target + 1, relative), O_PATH);
    auto_dir dir = seen < 0 || layer < 0 ? NULL : dir_open(host, ".");
    bool same = false;
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        const char *name = entry->d_name;
        struct side now = side_of(&arena, host, name);
        if (!now.mode || S_ISDIR(now.mode) || now.links != 1 ||
            faccessat(layer, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
            chain_find(step->chain, path_join(&arena, path, name), &(struct change){0}))
            continue;
        bool matches =
            stage_host_inode(side_of(&arena, seen, name).inode) == stage_host_inode(now.inode);
        /* A file that has changed since may have been replaced, or moved over from the other. */
        if (now.changed_ns <= step->kept.started_ns)
            return matches;
        same |= matches;
    }
    return same;
}
