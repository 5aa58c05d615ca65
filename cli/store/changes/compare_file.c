/* Compares one file, link or deleted path with its earlier version, and records the change. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/compare.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/xattr.h>

int compare_open_in_layer(struct comparison *comparison, int parent, const char *name,
                          const struct side *side)
{
    if (comparison->step->live)
        return compare_live_open(comparison, parent, name, side);
    mode_t needed = S_ISDIR(side->mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    if ((side->mode & needed) != needed)
        item_set_mode(parent, name, (side->mode & 0777) | needed);
    return fd_open_beneath(parent, name, O_RDONLY | O_NONBLOCK);
}

void compare_record(struct comparison *comparison, const struct dir_pair *pair,
                    struct versions *versions, bool by_this_step)
{
    struct step *step = comparison->step;
    struct change *change = &versions->change;
    if (!versions->has_earlier)
        change->stale |= host_file_is_stale(comparison, pair, versions);
    change->reverted |= !change->old.mode && !change->new.mode;
    change->held_back &= !change->reverted;
    change->old.link =
        change->old.link ? text_format(step->kept.arena, "%s", change->old.link) : "";
    vector_push(step->kept.arena, &step->kept.changes, *change);
    if (by_this_step)
        vector_push(step->kept.arena, &step->own, {change->path, versions->before, change->new});
}

static bool same_file_content(const struct change *change, const struct side *side, int a, int b)
{
    return a >= 0 && (side->mode & 0777) == (change->new.mode & 0777) &&
           ((side->size == change->new.size &&same_bytes(a, b)) ||
            (change_is_git_index(change) && same_git_index(a, b)));
}

static bool may_revert(const struct versions *versions)
{
    return versions->has_earlier && !versions->change.stale &&
           side_is_intact(&versions->change.old, &versions->host);
}

/* Returns whether a live sandbox has come to have the file that the host has now, which ends any
 * conflict between the two. */
static bool has_met_host(const struct comparison *comparison, const struct dir_pair *pair,
                         const struct versions *versions, bool unchanged, int host, int new)
{
    if (!comparison->step->live)
        return false;
    if (!versions->has_earlier)
        return unchanged && (versions->restarted || host_file_is_stale(comparison, pair, versions));
    return !unchanged && !may_revert(versions) &&
           same_file_content(&versions->change, &versions->host, host, new);
}

/* Records which of the host's files this one began as, if any, so that a rename can be recognised.
 * overlayfs marks such a file with its origin attribute. */
static void trace_origin(const struct comparison *comparison, const struct dir_pair *pair,
                         struct versions *versions, int file)
{
    auto_arena arena = {0};
    struct change *change = &versions->change;
    const struct sandbox_fs *fs = comparison->fs;
    const char *relative;
    bool copied_up =
        !comparison->tree->is_copy && fgetxattr(file, fs->origin_attribute, NULL, 0) >= 0;
    /* A file also has that mark if the command changed it in place and the host has since removed
     * it. But in an opaque directory, it can only have been moved there. */
    if (!versions->has_earlier && !versions->host.mode)
        change->stale =
            comparison->tree->is_copy
                ? versions->seen && (!comparison->step->live || versions->seen->old.mode)
                : versions->first.host_mode ||
                      (copied_up && !pair->opaque && !versions->first.was_new &&
                       is_unseen(versions, pair->touched_ns));
    kept_locate(&comparison->step->kept, change->path, &relative);
    auto_fd parent = copied_up && !versions->before.mode
                         ? fd_open_beneath(fs->root,
                                           path_join(&arena, comparison->tree->mount->target + 1,
                                                     path_parent(&arena, relative)),
                                           O_PATH)
                         : -1;
    change->new.inode = versions->has_earlier && versions->before.mode
                            ? versions->before.inode
                            : side_of(&arena, parent, versions->name).inode;
}

void compare_leave_out(struct comparison *comparison, const struct change *change, const char *why)
{
    struct step *step = comparison->step;
    step_leave_out(step, change->path, why);
    vector_push(step->kept.arena, &step->lost, {change->new, true});
}

bool compare_file(struct comparison *comparison, const struct dir_pair *pair,
                  struct versions *versions)
{
    struct step *step = comparison->step;
    struct change *change = &versions->change;
    auto_fd new = compare_open_in_layer(comparison, pair->layer, versions->name, &change->new);
    if (new < 0)
        return comparison->postponed ||
               fail_errno(comparison->error, "cannot keep %s", change->path);
    const char *relative;
    kept_locate(&step->kept, change->path, &relative);
    /* In a live sandbox, bx writes it anew when the host's file changes. */
    if (!versions->has_earlier && !comparison->tree->is_copy &&
        (change->new.mode & 07777) == 0644 &&
        sandbox_fs_is_rewritten(comparison->fs, comparison->tree->mount, relative, new))
        return true;
    auto_fd host = project_open_file(pair->host, versions->name);
    auto_fd kept =
        versions->has_earlier ? kept_open_bytes(step->chain->kept, change, &versions->before) : -1;
    if (!(step->live ? change->old : versions->before).mode ||
        (change->new.mode &(S_ISUID | S_ISGID)) || change->new.links > 1)
        step_note_attributes(step, change->path, &change->new, new);
    change->new.mode &= S_IFMT | 0777;
    bool unchanged = versions->has_earlier
                         ? same_file_content(change, &versions->before, kept, new)
                         : !pair->covered && same_file_content(change, &change->old, host, new);
    /* git rewrites its index even to show the status. A live sandbox records what was in it, so
     * that this is still no change once the host has committed. */
    bool remembered = step->live && !versions->has_earlier && change_is_git_index(change) &&
                      (unchanged || (host_file_is_stale(comparison, pair, versions) &&
                                     is_first_git_index(step, change->path, new)));
    bool restarts = has_met_host(comparison, pair, versions, unchanged, host, new);
    if (unchanged && !remembered && !restarts)
        return true;
    if (step->live && versions->has_earlier && text_equal(versions->before.run, step->live->pool))
        comparison->bytes_left += versions->before.size;
    /* Holes and hard links can make a layer seem far larger than its disk. */
    if (change->new.size > comparison->bytes_left) {
        compare_leave_out(comparison, change, "the changes are over twice the size of --disk");
        return true;
    }
    comparison->bytes_left -= change->new.size;
    change->reverted =
        remembered || (may_revert(versions) && same_file_content(change, &change->old, host, new));
    trace_origin(comparison, pair, versions, new);
    /* A write through a shared mapping leaves the ctime as it was, but makes a new version. */
    if (step->live && versions->has_earlier)
        change->new.changed_ns = MAX(change->new.changed_ns, versions->before.changed_ns + 1);
    if (restarts) {
        compare_live_restart(step->live, versions, versions->host);
        /* A command that has only touched it so far may yet write back what it read before. */
        change->stale =
            unchanged && !comparison->tree->is_copy &&
            MAX(versions->host.changed_ns, pair->moved_ns) >= step->live->oldest_command_ns;
    }
    if (step->live && !step->live->store(step->live, change, new, comparison->error))
        return false;
    compare_record(comparison, pair, versions, !unchanged && !remembered);
    return true;
}

void compare_other(struct comparison *comparison, const struct dir_pair *pair,
                   struct versions *versions)
{
    struct change *change = &versions->change;
    const struct side *before = &versions->before;
    if (S_ISFIFO(change->new.mode) || S_ISSOCK(change->new.mode)) {
        if ((before->mode & S_IFMT) == (change->new.mode &S_IFMT))
            return;
        step_leave_out(comparison->step, change->path, "it is a FIFO or a socket");
    }
    bool link = S_ISLNK(change->new.mode);
    bool needs_entry = versions->restarted && change->new.mode;
    if (!link)
        change->new = (struct side){0};
    bool unchanged =
        before->mode == change->new.mode && (!link || text_equal(before->link, change->new.link));
    if (unchanged && !needs_entry)
        return;
    change->reverted = unchanged || (link && S_ISLNK(change->old.mode) && may_revert(versions) &&
                                     text_equal(change->old.link, change->new.link));
    compare_record(comparison, pair, versions, !unchanged);
}
