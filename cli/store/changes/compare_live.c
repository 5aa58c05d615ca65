/* Compares one path of a sandbox that is still running. Its baseline is the layer as the last step
 * saw it, so only what has changed since then is read. */
#include "backends/base/fd.h"
#include "cli/store/changes/compare.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>

int compare_live_open(struct comparison *comparison, int parent, const char *name,
                      const struct side *side)
{
    struct stat info;
    auto_fd handle = fd_open_beneath(parent, name, O_PATH);
    comparison->postponed = handle < 0 ? errno == ENOENT || errno == ELOOP
                                       : fstat(handle, &info) < 0 || info.st_ino != side->inode ||
                                             (info.st_mode & S_IFMT) != (side->mode & S_IFMT);
    if (handle < 0 || comparison->postponed)
        return -1;
    /* Without the right to search a directory, its entries would all seem to be deleted. */
    if (S_ISDIR(side->mode))
        return openat(handle, ".", O_RDONLY | O_CLOEXEC);
    return open(fd_name(handle).path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

bool compare_live_saw_host(const struct comparison *comparison, const struct versions *versions,
                           const struct change *earlier)
{
    const char *relative;
    kept_locate(&comparison->step->kept, earlier->path, &relative);
    return !comparison->tree->is_copy && !versions->seen &&
           (!change_kind(earlier) ||
            change_is_clean(earlier, &comparison->step->live->applied, &(struct side){0})) &&
           !layers_cover(comparison->fs->plan, comparison->tree->mount, relative);
}

void compare_live_restart(const struct live_step *live, struct versions *versions, struct side host)
{
    struct change *change = &versions->change;
    *change = (struct change){change->path,
                              host,
                              change->new,
                              .reverted = true,
                              .restarted_ns = live->began_ns,
                              .followed = versions->restarted};
    change->new.inode = 0;
    versions->has_earlier = true;
}

/* What bx has removed needs no entry, since the earlier one is clean. */
static bool compare_followed(struct comparison *comparison, const struct dir_pair *pair,
                             struct versions *versions, const struct change *followed)
{
    struct live_step *live = comparison->step->live;
    struct change *change = &versions->change;
    const bool is_file = S_ISREG(change->new.mode);
    auto_fd file =
        is_file ? compare_live_open(comparison, pair->layer, versions->name, &change->new) : -1;
    if (!change->new.mode || (is_file && file < 0))
        return true;
    compare_live_restart(live, versions, followed->old);
    change->followed = true;
    change->stale = followed->stale;
    comparison->bytes_left -= MIN(comparison->bytes_left, change->new.size);
    if (is_file && !live->store(live, change, file, comparison->error))
        return false;
    compare_record(comparison, pair, versions, false);
    return true;
}

/* All whiteouts may be links to one inode, whose ctime says nothing about this one. */
static bool seems_unchanged(const struct versions *versions)
{
    const struct side *new = &versions->change.new;
    const struct side *seen = versions->seen ? &versions->seen->new : NULL;
    return seen && seen->mode == new->mode && !S_ISDIR(new->mode) &&
           (S_ISCHR(new->mode) || (seen->inode == new->inode && seen->size == new->size &&
                                   seen->changed_ns == new->changed_ns));
}

/* A file without an entry, unless bx has put it there, was the same as the host's. Once the host
 * has changed that, there is nothing left to compare it with. */
static bool can_be_checked(const struct comparison *comparison, const struct dir_pair *pair,
                           const struct versions *versions)
{
    return versions->has_earlier ||
           (versions->host.mode &&
            !changes_find(comparison->step->live->first_baseline, versions->change.path) &&
            !host_file_is_stale(comparison, pair, versions));
}

/* A command that began after this step may have written the path, and have seen the host's
 * change. Only the next step can know. */
static bool is_too_new_to_judge(const struct live_step *live, const struct dir_pair *pair,
                                const struct versions *versions)
{
    return !versions->has_earlier && !versions->first.recorded && !pair->emptied &&
           !S_ISDIR(versions->host.mode) && is_unseen(versions, versions->host.changed_ns) &&
           *live->last_command_ns > live->last_known_command_ns;
}

/* The sandbox has only let go of its own copy, which deletes nothing of the host's. Earlier
 * changes inside such a directory are gone, though. */
static bool compare_uncovered(struct comparison *comparison, const struct dir_pair *pair,
                              struct versions *versions)
{
    size_t count = comparison->step->kept.changes.count;
    if (S_ISDIR(versions->before.mode) && !compare_contents(comparison, pair, versions))
        return false;
    versions->change.new = versions->before;
    if (comparison->step->kept.changes.count > count)
        compare_record(comparison, pair, versions, false);
    return true;
}

static bool compare_if_changed(struct comparison *comparison, const struct dir_pair *pair,
                               struct versions *versions)
{
    struct live_step *live = comparison->step->live;
    const char *relative;
    const struct change *followed = changes_find(&live->followed, versions->change.path);
    if (followed && side_is_intact(&followed->new, &versions->change.new))
        return compare_followed(comparison, pair, versions, followed);
    bool unchanged = seems_unchanged(versions);
    if (unchanged && !(live->thorough && S_ISREG(versions->change.new.mode)))
        return true;
    enum root root = kept_locate(&comparison->step->kept, versions->change.path, &relative);
    if (!comparison->tree->is_copy)
        versions->first = live->first_write(live, root, relative);
    compare_look_below(comparison, pair, versions);
    if (unchanged && !can_be_checked(comparison, pair, versions))
        return true;
    if (!versions->has_earlier && is_uncovered(comparison, pair, versions))
        return compare_uncovered(comparison, pair, versions);
    comparison->postponed = !comparison->tree->is_copy && is_too_new_to_judge(live, pair, versions);
    return comparison->postponed || compare_entry(comparison, pair, versions);
}

static void keep_baseline(struct step *step, const struct change *seen)
{
    struct changes below = changes_below(&step->baseline, seen);
    vector_push(step->kept.arena, &step->live->seen, *seen);
    for_each (entry, &below)
        vector_push(step->kept.arena, &step->live->seen, *entry);
}

bool compare_live_entry(struct comparison *comparison, const struct dir_pair *pair,
                        struct versions *versions)
{
    struct step *step = comparison->step;
    struct live_step *live = step->live;
    struct change seen = {versions->change.path, .new = versions->change.new};
    const size_t entries = step->kept.changes.count;
    const size_t own = step->own.count;
    const size_t lost = step->lost.count;
    const size_t noted = live->seen.count;
    if (!compare_if_changed(comparison, pair, versions))
        return false;
    if (comparison->postponed) {
        comparison->postponed = false;
        live->disturbed = true;
        step->kept.changes.count = entries;
        step->own.count = own;
        live->seen.count = noted;
        if (versions->seen)
            keep_baseline(step, versions->seen);
        return true;
    }
    bool left_out = !S_ISDIR(seen.new.mode) && step->lost.count > lost;
    /* A file may change again within the same tick of the clock. What is left out is reported by
     * every step. */
    if (left_out || seen.new.changed_ns >= live->began_ns || S_ISFIFO(seen.new.mode) ||
        S_ISSOCK(seen.new.mode))
        seen.new.changed_ns = 0;
    if (versions->seen)
        seen.old = versions->seen->old;
    if (seen.new.mode)
        vector_push(step->kept.arena, &live->seen, seen);
    return true;
}
