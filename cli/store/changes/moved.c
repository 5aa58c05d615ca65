/* Finds the directories that the host moved into place while the command ran. Such a directory
 * brings files whose times are old, and which the command has never seen. Once an entry is added to
 * it, its own times do not show the move either.
 *
 * But overlayfs keeps using the directory that it first looked up, wherever that is moved, and
 * lists its entries with their own inode numbers. So the host's directory is the one that the
 * command saw if both have the same entries. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/compare.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

enum { DEEPEST = 16 };

enum evidence { EVIDENCE_NONE, EVIDENCE_LIKELY, EVIDENCE_SAME, EVIDENCE_DIFFERENT };

/* One directory, opened three times: as the command saw it, on the host now, and in the run's layer
 * (or -1). */
struct handles {
    const char *path;
    int seen, host, layer;
};

/* An entry that a layer provides says nothing about the host's directory under it. */
static bool is_in_a_layer(const struct step *step, const struct handles *handles, const char *name)
{
    auto_arena arena = {0};
    return entry_exists(handles->layer, name) ||
           chain_find(step->chain, path_join(&arena, handles->path, name), &(struct change){0});
}

static bool was_created_during_run(const struct step *step, int directory, const char *name)
{
    struct statx info;
    return statx(directory, name, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &info) == 0 &&
           (info.stx_mask & STATX_BTIME) &&
           nanoseconds_of((struct timespec){info.stx_btime.tv_sec, info.stx_btime.tv_nsec}) >
               step->kept.started_ns;
}

/* Returns what one entry shows about whether the two directories are the same. An entry whose ctime
 * is from during the run may have been moved over from the other directory. It counts only if it
 * was also created during the run, or if its last change was a write. A file with several hard
 * links may be in both. */
static enum evidence weigh_entry(const struct step *step, const struct handles *handles,
                                 const char *name, uint64_t inode)
{
    auto_arena arena = {0};
    struct side now = side_of(&arena, handles->host, name);
    bool recent = now.changed_ns > step->kept.started_ns;
    if (!now.mode || sandbox_fs_host_inode(inode) != sandbox_fs_host_inode(now.inode))
        return recent ? EVIDENCE_NONE : EVIDENCE_DIFFERENT;
    if (!S_ISDIR(now.mode) && now.links > 1)
        return EVIDENCE_NONE;
    return !recent ? EVIDENCE_SAME
           : was_created_during_run(step, handles->host, name) ||
                   (S_ISREG(now.mode) && now.changed_ns == now.modified_ns)
               ? EVIDENCE_LIKELY
               : EVIDENCE_NONE;
}

static enum evidence compare_entries(const struct step *step, const struct handles *handles,
                                     int depth)
{
    auto_arena arena = {0};
    enum evidence best = EVIDENCE_NONE;
    struct strings covered = {0};
    auto_dir dir = handles->seen < 0 || handles->host < 0 ? NULL : dir_open(handles->seen, ".");
    for (const struct dirent *entry; dir && best < EVIDENCE_SAME && (entry = dir_next(dir));) {
        const char *name = entry->d_name;
        enum evidence found = EVIDENCE_NONE;
        if (!is_in_a_layer(step, handles, name))
            found = weigh_entry(step, handles, name, entry->d_ino);
        /* A file that was changed in place keeps its inode number. */
        else if (!dir_entry_is_directory(dir, entry))
            found = weigh_entry(step, handles, name, side_of(&arena, handles->seen, name).inode) ==
                            EVIDENCE_SAME
                        ? EVIDENCE_SAME
                        : EVIDENCE_NONE;
        else if (depth < DEEPEST &&
                 side_of(&arena, handles->host, name).changed_ns <= step->kept.started_ns)
            vector_push(&arena, &covered, text_format(&arena, "%s", name));
        best = found > best ? found : best;
    }
    for (size_t i = 0; i < covered.count && best == EVIDENCE_NONE; i++) {
        const char *name = covered.items[i];
        auto_fd seen = fd_open_beneath(handles->seen, name, O_PATH | O_DIRECTORY);
        auto_fd host = fd_open_beneath(handles->host, name, O_PATH | O_DIRECTORY);
        auto_fd layer = fd_open_beneath(handles->layer, name, O_PATH | O_DIRECTORY);
        best = compare_entries(
            step, &(struct handles){path_join(&arena, handles->path, name), seen, host, layer},
            depth + 1);
    }
    return best;
}

/* Returns whether the host's directory is the one that the command saw at that path. */
static bool command_saw_directory(const struct step *step, const struct sandbox_fs *fs,
                                  const char *path, int host, int layer)
{
    auto_arena arena = {0};
    const char *relative;
    const struct plan_mount *mount = step->trees[kept_locate(&step->kept, path, &relative)].mount;
    auto_fd seen =
        fd_open_beneath(fs->root, path_join(&arena, mount->target + 1, relative), O_PATH);
    enum evidence evidence = compare_entries(step, &(struct handles){path, seen, host, layer}, 0);
    return evidence == EVIDENCE_LIKELY || evidence == EVIDENCE_SAME;
}

/* Adding an entry updates a directory's mtime and ctime, while renaming the directory updates only
 * its ctime. After a rename and then an addition, the times show nothing, and the entries must be
 * compared. */
int64_t host_directory_moved_at(const struct comparison *comparison, const struct dir_pair *above,
                                const struct dir_pair *pair, const struct side *host)
{
    const struct step *step = comparison->step;
    int64_t latest = host->changed_ns != host->modified_ns
                         ? host->changed_ns
                         : MIN(host->changed_ns, above->touched_ns);
    if (pair->host < 0 || latest <= MAX(above->moved_ns, step->kept.started_ns))
        return above->moved_ns;
    if (host->changed_ns != host->modified_ns || comparison->tree->is_copy ||
        !command_saw_directory(step, comparison->fs, pair->path, pair->host, pair->layer))
        return latest;
    /* In a live sandbox, overlayfs looks the directory up again for each command. */
    return step->live ? MAX(above->moved_ns, MIN(latest, *step->live->last_command_ns - 1))
                      : above->moved_ns;
}
