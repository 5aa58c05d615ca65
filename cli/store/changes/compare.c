/* Compares a run's layers with what lay under them: the kept steps, and under those the host. The
 * command wrote the layer, so no link in it is followed, and its depth and its size are limited. In
 * the project and the kept steps, only the paths that the layer names are examined. */
#include "cli/store/changes/compare.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { DEEPEST = 256, LONGEST_PATH = PATH_MAX - 1 };

static bool compare_directory(struct comparison *comparison, const struct dir_pair *pair);

bool is_uncovered(const struct comparison *comparison, const struct dir_pair *pair,
                  const struct versions *versions)
{
    return comparison->step->live && !comparison->tree->is_copy && !pair->opaque &&
           !pair->emptied && !versions->change.new.mode;
}

/* In a live sandbox, an earlier step has dealt with a directory that was opaque already. */
static bool is_emptied(const struct comparison *comparison, const struct dir_pair *pair,
                       const struct versions *versions, bool opaque)
{
    const struct side *new = &versions->change.new;
    if (!S_ISDIR(versions->before.mode) || is_uncovered(comparison, pair, versions))
        return false;
    bool known =
        comparison->step->live && versions->seen && versions->seen->new.inode == new->inode;
    return pair->emptied || !S_ISDIR(new->mode) || (opaque && !known);
}

bool compare_contents(struct comparison *comparison, const struct dir_pair *pair,
                      const struct versions *versions)
{
    const struct change *change = &versions->change;
    bool in_layer = S_ISDIR(change->new.mode);
    bool on_host = S_ISDIR(versions->host.mode);
    char opaque = 0;
    auto_fd layer =
        in_layer ? compare_open_in_layer(comparison, pair->layer, versions->name, &change->new)
                 : -1;
    if (comparison->postponed)
        return true;
    auto_fd host = on_host ? fd_open_beneath(pair->host, versions->name, O_PATH | O_DIRECTORY) : -1;
    /* The host may be removing its directory at this moment, which is no error. */
    if ((in_layer && layer < 0) ||
        (on_host && host < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP))
        return fail_errno(comparison->error, "cannot keep %s", change->path);
    if (in_layer && !comparison->tree->is_copy)
        fgetxattr(layer, comparison->fs->opaque_attribute, &opaque, 1);
    struct dir_pair inner = {change->path,
                             layer,
                             host,
                             pair->depth + 1,
                             .emptied = is_emptied(comparison, pair, versions, opaque == 'y'),
                             .covered = pair->covered || change->remade,
                             .opaque = pair->opaque || opaque == 'y',
                             .touched_ns = !on_host   ? pair->touched_ns
                                           : host < 0 ? INT64_MAX
                                                      : versions->host.changed_ns};
    inner.moved_ns = host_directory_moved_at(comparison, pair, &inner, &versions->host);
    return compare_directory(comparison, &inner);
}

/* Such a directory is no addition, even if the host has removed its own since. */
static bool was_copied_up_by_bx(const struct comparison *comparison, const char *path)
{
    auto_arena arena = {0};
    const char *relative;
    kept_locate(&comparison->step->kept, path, &relative);
    return strings_contain(&comparison->fs->copied_up,
                           path_join(&arena, comparison->tree->mount->target, relative));
}

/* Compares a path that is a directory in the layer. If bx created it, or its mode is unchanged, it
 * is listed only when something in it has changed. */
static bool compare_directories(struct comparison *comparison, const struct dir_pair *pair,
                                struct versions *versions)
{
    struct change *change = &versions->change;
    const struct side *before = &versions->before;
    const bool noted =
        !versions->has_earlier && S_ISDIR(before->mode) && S_ISDIR(versions->first.host_mode);
    const struct side *seen = versions->seen ? &versions->seen->new
                              : noted        ? &(struct side){versions->first.host_mode}
                                             : before;
    size_t count = comparison->step->kept.changes.count;
    change->remade |= versions->has_earlier && !S_ISDIR(before->mode);
    if (!compare_contents(comparison, pair, versions))
        return false;
    bool as_it_was = S_ISDIR(seen->mode) && (seen->mode & 01777) == (change->new.mode & 01777);
    bool both = S_ISDIR(change->old.mode);
    /* If the host has changed the directory too, there is no telling who changed its mode. */
    change->stale |=
        both && !as_it_was && !versions->has_earlier &&
        is_unseen(versions, versions->host.changed_ns) &&
        !(comparison->step->live && versions->seen && seen->mode == versions->host.mode);
    /* A setgid bit on the host is preserved. One that the command set is dropped. */
    change->new.mode =
        as_it_was &&S_ISDIR(before->mode)
            ? before->mode
            : (change->new.mode &(S_IFMT | 01777)) | (both ? change->old.mode & S_ISGID : 0);
    as_it_was = as_it_was || (!before->mode && was_copied_up_by_bx(comparison, change->path));
    if (!as_it_was || versions->restarted || comparison->step->kept.changes.count > count)
        compare_record(comparison, pair, versions, change->new.mode != before->mode);
    return true;
}

void compare_look_below(const struct comparison *comparison, const struct dir_pair *pair,
                        struct versions *versions)
{
    struct step *step = comparison->step;
    struct change *change = &versions->change;
    const struct change own = *change;
    versions->host = side_of(step->kept.arena, pair->host, versions->name);
    versions->has_earlier = chain_find(step->chain, own.path, change);
    /* If an earlier step listed a directory only for the changes in it, the host's version
     * counts. */
    bool follows = S_ISDIR(change->new.mode) && !change_kind(change) && !change->remade &&
                   change->old.mode == versions->host.mode;
    versions->restarted = versions->has_earlier && !follows && step->live &&
                          compare_live_saw_host(comparison, versions, change);
    if (!versions->has_earlier || follows || versions->restarted) {
        *change = (struct change){.old = versions->host,
                                  .new = versions->host,
                                  .restarted_ns = versions->restarted ? step->live->began_ns
                                                                      : change->restarted_ns,
                                  .followed = versions->restarted};
        versions->has_earlier = false;
    }
    versions->before = change->new;
    change->path = own.path;
    change->new = own.new;
    change->reverted = false;
}

static bool compare_name(struct comparison *comparison, const struct dir_pair *pair,
                         const char *name)
{
    struct step *step = comparison->step;
    const char *path = entry_path(step->kept.arena, pair->path, name);
    struct versions versions = {name,
                                {path, .new = side_of(step->kept.arena, pair->layer, name)},
                                .seen = changes_find(&step->baseline, path),
                                .first.since_ns = step->kept.started_ns + 1};
    const struct side *new = &versions.change.new;
    if (step->live)
        return compare_live_entry(comparison, pair, &versions);
    if (versions.seen && new->mode && !S_ISDIR(new->mode) &&
        versions.seen->new.inode == new->inode && versions.seen->new.changed_ns == new->changed_ns)
        return true;
    compare_look_below(comparison, pair, &versions);
    return compare_entry(comparison, pair, &versions);
}

bool compare_entry(struct comparison *comparison, const struct dir_pair *pair,
                   struct versions *versions)
{
    const struct change *change = &versions->change;
    if (pair->depth >= DEEPEST || strlen(change->path) > LONGEST_PATH) {
        compare_leave_out(comparison, change, "it is too deep");
        return true;
    }
    if (S_ISDIR(change->new.mode))
        return compare_directories(comparison, pair, versions);
    /* If a file replaces a directory and cannot be kept, the directory's contents are not
     * deleted. */
    if (S_ISDIR(versions->before.mode) && change->new.size <= comparison->bytes_left &&
        !compare_contents(comparison, pair, versions))
        return false;
    if (S_ISREG(change->new.mode))
        return compare_file(comparison, pair, versions);
    compare_other(comparison, pair, versions);
    return true;
}

static void add_entries(struct arena *arena, int directory, struct strings *names)
{
    auto_dir dir = directory < 0 ? NULL : dir_open(directory, ".");
    for (const struct dirent *entry; dir && (entry = dir_next(dir));)
        vector_push(arena, names, text_format(arena, "%s", entry->d_name));
}

/* Returns the names to compare: those in the layer, and those whose absence from the layer means
 * that they were deleted. */
static struct strings names_in(const struct comparison *comparison, const struct dir_pair *pair,
                               struct arena *arena)
{
    const struct changes *baseline = &comparison->step->baseline;
    const struct change *own = pair->depth > 0 ? changes_find(baseline, pair->path) : NULL;
    struct changes seen = own                ? changes_below(baseline, own)
                          : pair->depth == 0 ? *baseline
                                             : (struct changes){0};
    struct strings names = {0};
    add_entries(arena, pair->layer, &names);
    for_each (entry, &seen) {
        const char *name = *pair->path ? path_below(entry->path, pair->path) : entry->path;
        if (name && !strchr(name, '/'))
            vector_push(arena, &names, name);
    }
    if (pair->emptied) {
        add_entries(arena, pair->host, &names);
        chain_add_names(comparison->step->chain, pair->path, arena, &names);
    }
    strings_sort(&names);
    return names;
}

static bool compare_directory(struct comparison *comparison, const struct dir_pair *pair)
{
    auto_arena arena = {0};
    struct strings names = names_in(comparison, pair, &arena);
    for_each (name, &names)
        if ((name == names.items || !text_equal(name[-1], *name)) &&
            !compare_name(comparison, pair, *name))
            return false;
    struct live_step *live = comparison->step->live;
    if (live && side_of(&arena, pair->layer, ".").changed_ns >= live->began_ns)
        live->disturbed = true;
    return true;
}

bool step_compare(struct step *step, const struct sandbox_fs *fs, struct error *error)
{
    struct kept *kept = &step->kept;
    struct comparison comparison = {step, fs, NULL, error, 2 * fs->plan->policy->disk_bytes};
    if (step->live)
        comparison.bytes_left -= MIN(comparison.bytes_left, step->live->pool_bytes);
    auto_project project = project_open(kept, error);
    for (enum root root = 0; root < ROOTS && step->layers[root] >= 0; root++) {
        struct side top = side_of(kept->arena, project.roots[root], ".");
        comparison.tree = &step->trees[root];
        if (!step->live)
            chmod(fd_name(step->layers[root]).path, 0700);
        struct dir_pair pair = {
            root == ROOT_GIT ? kept->git_path : "", step->layers[root], project.roots[root],
            .moved_ns = top.inode != comparison.tree->mount->info.st_ino ? INT64_MAX : 0,
            .touched_ns = top.mode ? top.changed_ns : INT64_MAX};
        if (!compare_directory(&comparison, &pair))
            return false;
    }
    changes_sort(&kept->changes);
    changes_sort(&step->own);
    return !step->chain->damaged || kept_refuse_damaged(step->chain->kept, error);
}
