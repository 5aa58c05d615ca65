/* Checks whether the project is still as a kept run found it. Only the changed paths are
 * examined. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/project.h"

static bool matches_new_side(const struct kept *kept, const struct change *change,
                             const struct side *now, int parent, const char *name, bool resuming)
{
    const struct side *wanted = &change->new;
    mode_t compared = S_IFMT | 0777;
    if ((wanted->mode & compared) != (now->mode & compared) || wanted->size != now->size)
        return false;
    if (!S_ISREG(now->mode))
        return !S_ISLNK(now->mode) || text_equal(wanted->link, now->link);
    auto_fd kept_bytes = kept_open_bytes(kept, change, wanted);
    auto_fd bytes = project_open_file(parent, name);
    return bytes < 0 ? resuming && !(now->mode & S_IRUSR) : same_bytes(kept_bytes, bytes);
}

bool change_matches_new(const struct kept *kept, const struct change *change, int parent,
                        const char *name)
{
    auto_arena arena = {0};
    struct side now = side_of(&arena, parent, name);
    return !S_ISDIR(now.mode) && matches_new_side(kept, change, &now, parent, name, true);
}

bool change_matches_old(const struct kept *kept, const struct change *change, int parent,
                        const char *name)
{
    auto_arena arena = {0};
    struct side now = side_of(&arena, parent, name);
    auto_fd old = kept_open_bytes(kept, change, &change->old);
    auto_fd file = old < 0 ? -1 : project_open_file(parent, name);
    /* A prompt or an editor rewrites git's index all the time, and changes nothing in it. */
    if (file >= 0 && change_is_git_index(change) && same_git_index(old, file))
        return true;
    return !S_ISDIR(now.mode) && side_is_same_file(&change->old, &now) &&
           (file < 0 || same_bytes(old, file));
}

/* A directory cannot be deleted if the host has added anything to it, which would be lost too. */
static bool has_only_known_entries(const struct kept *kept, const struct change *change, int parent)
{
    auto_arena arena = {0};
    auto_dir dir = dir_open(parent, path_name(change->path));
    for (const struct dirent *entry; dir && (entry = dir_next(dir));)
        if (!changes_find(&kept->changes, path_join(&arena, change->path, entry->d_name)))
            return false;
    return dir != NULL;
}

static enum change_state directory_state(const struct kept *kept, const struct change *change,
                                         const struct side *now, int parent,
                                         enum marker_kind marker)
{
    if (!S_ISDIR(change->new.mode))
        return S_ISDIR(change->old.mode) && has_only_known_entries(kept, change, parent)
                   ? CHANGE_PENDING
                   : CHANGE_CONFLICT;
    /* A new directory that the host has created too keeps the host's mode. The exception is an
     * unfinished apply by version 1 of the store, which created the directory in place and set its
     * mode last. */
    if (!S_ISDIR(change->old.mode))
        return marker == MARKER_VERSION_1 ? CHANGE_PENDING : CHANGE_DONE;
    /* An apply sets a directory's mode last, and until then gives its owner full access. */
    bool expected =
        (now->mode == change->old.mode && !change->stale) || now->mode == change->new.mode ||
        (marker != MARKER_NONE &&
         (now->mode == (change->old.mode | S_IRWXU) || now->mode == (change->new.mode | S_IRWXU)));
    return expected ? CHANGE_PENDING : CHANGE_CONFLICT;
}

static bool is_unchanged(const struct kept *kept, const struct change *change,
                         const struct side *now, int parent)
{
    bool intact = side_is_intact(&change->old, now);
    if (intact && (!now->mode || now->changed_ns == change->old.changed_ns))
        return true;
    return (intact || change_is_git_index(change)) &&
           change_matches_old(kept, change, parent, path_name(change->path));
}

enum change_state change_state_on_host(const struct project *project, const struct change *change,
                                       enum marker_kind marker)
{
    auto_arena arena = {0};
    bool resuming = marker != MARKER_NONE;
    const struct kept *kept = project->kept;
    const char *name = path_name(change->path);
    auto_fd parent = project_open_parent(project, change->path);
    struct side now = side_of(&arena, parent, name);
    /* A directory that only holds changes is pending if it has to be unlocked for them. */
    if (!change_kind(change))
        return S_ISDIR(now.mode) && (change->old.mode & S_IRWXU) != S_IRWXU &&
                       (now.mode == change->old.mode ||
                        (resuming && now.mode == (change->old.mode | S_IRWXU)))
                   ? CHANGE_PENDING
                   : CHANGE_DONE;
    if (S_ISDIR(now.mode))
        return directory_state(kept, change, &now, parent, marker);
    if (matches_new_side(kept, change, &now, parent, name, resuming))
        return CHANGE_DONE;
    /* The parent directory is gone or has become a link, and the run does not create it. */
    const struct change *maker = parent < 0 ? changes_find_parent(&kept->changes, change) : NULL;
    if (parent < 0 && !(maker && S_ISDIR(maker->new.mode) && !S_ISDIR(maker->old.mode)))
        return CHANGE_CONFLICT;
    /* A directory and a file replace each other in two steps, so a killed apply may have left
     * neither. */
    if (resuming && !now.mode && S_ISDIR(change->old.mode) != S_ISDIR(change->new.mode))
        return CHANGE_PENDING;
    return !change->stale && is_unchanged(kept, change, &now, parent) ? CHANGE_PENDING
                                                                      : CHANGE_CONFLICT;
}
