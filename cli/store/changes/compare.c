/* Compares a run's layers with what lay under them: the kept steps, and under those the host. A
 * layer is the command's work: no link in it is followed, and its depth and its bytes are bounded.
 * Of the project and the kept steps, only what the layer names is looked at. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/step.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { DEEPEST = 256, LONGEST_PATH = PATH_MAX - 1 };

struct comparison {
    struct step *step;
    const struct sandbox_fs *fs;
    const struct step_tree *tree;
    struct error *error;
    uint64_t room;
};

/* One directory, on both sides. Either descriptor is -1 where there is no directory. */
struct place {
    const char *path;
    int layer, host;
    int depth;
    bool emptied; /* the command has removed it, so nothing from below shows through */
    bool covered; /* an earlier step had, so the command may not have seen the host's entries */
    bool moved;   /* the host has put another in its place since the run began, or may have */
    bool touched; /* the host has added or removed entries, here or where it is missing */
};

/* One path. `change` becomes its entry. */
struct versions {
    const char *name;
    struct change change;
    struct side host, before;  /* now on the host, and as the command found it */
    const struct change *seen; /* in the baseline, or NULL */
    bool has_earlier;          /* a kept step has an entry, which `change` starts from */
};

/* The command may have locked its own files, and it is gone now. */
static int open_in_layer(int parent, const char *name, const struct side *side)
{
    mode_t needed = S_ISDIR(side->mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    if ((side->mode & needed) != needed)
        item_set_mode(parent, name, (side->mode & 0777) | needed);
    return fd_open_beneath(parent, name, O_RDONLY | O_NONBLOCK);
}

static bool is_recent(const struct comparison *comparison, const struct side *side)
{
    return side->changed_ns > comparison->step->kept.started_ns;
}

/* A prompt or an editor may have refreshed git's index meanwhile, which changes nothing in it. */
static bool is_refreshed_index(const struct step *step, const struct place *place,
                               const struct versions *versions)
{
    auto_fd now = step->git_index >= 0 && text_equal(versions->change.path, step->git_index_path)
                      ? project_open_file(place->host, versions->name)
                      : -1;
    struct stat then;
    return now >= 0 && fstat(step->git_index, &then) == 0 &&
           nanoseconds_of(then.st_mtim) == step->git_index_was.modified_ns &&
           then.st_ino != versions->host.inode && same_git_index(step->git_index, now);
}

/* Whether the host's file is not the one that the command started from. */
static bool is_stale(const struct comparison *comparison, const struct place *place,
                     const struct versions *versions)
{
    const struct side *host = &versions->host;
    const struct change *seen = versions->seen;
    if (!host->mode || S_ISDIR(host->mode) ||
        (!place->covered && is_refreshed_index(comparison->step, place, versions)))
        return false;
    if (is_recent(comparison, host) || place->covered)
        return true;
    if (!comparison->tree->whole || !seen)
        return place->moved;
    return seen->old.inode != host->inode ||
           (place->moved &&
            (seen->new.size != host->size || seen->new.modified_ns != host->modified_ns));
}

static void record(struct comparison *comparison, const struct place *place,
                   struct versions *versions, bool by_this_step)
{
    struct step *step = comparison->step;
    struct change *change = &versions->change;
    if (!versions->has_earlier)
        change->stale |= is_stale(comparison, place, versions);
    change->reverted |= !change->old.mode && !change->new.mode;
    change->held &= !change->reverted;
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

/* A file under a new name may have begun as one of the host's, which overlayfs marks. */
static void trace_origin(const struct comparison *comparison, const struct place *place,
                         struct versions *versions, int file)
{
    auto_arena arena = {0};
    struct change *change = &versions->change;
    const struct sandbox_fs *fs = comparison->fs;
    const char *relative;
    bool copied_up =
        !comparison->tree->whole && fgetxattr(file, fs->origin_attribute, NULL, 0) >= 0;
    /* It is also marked if the command changed it in place, and the host has since removed it. */
    if (!versions->has_earlier && !versions->host.mode)
        change->stale =
            comparison->tree->whole ? versions->seen != NULL : copied_up && place->touched;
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

static void lose(struct comparison *comparison, const struct change *change, const char *why)
{
    struct step *step = comparison->step;
    step_leave_out(step, change->path, why);
    vector_push(step->kept.arena, &step->lost, {change->new, true});
}

static bool compare_file(struct comparison *comparison, const struct place *place,
                         struct versions *versions)
{
    struct step *step = comparison->step;
    struct change *change = &versions->change;
    auto_fd new = open_in_layer(place->layer, versions->name, &change->new);
    if (new < 0)
        return fail_errno(comparison->error, "cannot keep %s", change->path);
    auto_fd host = project_open_file(place->host, versions->name);
    auto_fd kept =
        versions->has_earlier ? kept_open_bytes(step->chain->kept, change, &versions->before) : -1;
    if (!versions->before.mode || (change->new.mode &(S_ISUID | S_ISGID)) || change->new.links > 1)
        step_note_attributes(step, change->path, &change->new, new);
    change->new.mode &= S_IFMT | 0777;
    if (versions->has_earlier
            ? same_file_content(change, &versions->before, kept, new)
            : !place->covered && same_file_content(change, &change->old, host, new))
        return true;
    /* Holes and hard links can make a layer seem far larger than its disk. */
    if (change->new.size > comparison->room) {
        lose(comparison, change, "the changes are over twice the size of --disk");
        return true;
    }
    comparison->room -= change->new.size;
    change->reverted = may_revert(versions) && same_file_content(change, &change->old, host, new);
    trace_origin(comparison, place, versions, new);
    record(comparison, place, versions, true);
    return true;
}

static bool compare_directory(struct comparison *comparison, const struct place *place);

/* A new entry moves both of a directory's times, and being renamed only the ctime. After both, its
 * times are like those of any directory that the host has worked in. */
static bool has_moved(const struct comparison *comparison, const struct place *above,
                      const struct place *place, const struct side *host)
{
    if (above->moved || place->host < 0 || !is_recent(comparison, host))
        return above->moved;
    return host->changed_ns != host->modified_ns ||
           (above->touched && (comparison->tree->whole ||
                               !step_saw_directory(comparison->step, comparison->fs, place->path,
                                                   place->host, place->layer)));
}

static bool descend(struct comparison *comparison, const struct place *place,
                    const struct versions *versions)
{
    const struct change *change = &versions->change;
    bool in_layer = S_ISDIR(change->new.mode);
    bool on_host = S_ISDIR(versions->host.mode);
    char opaque = 0;
    auto_fd layer = in_layer ? open_in_layer(place->layer, versions->name, &change->new) : -1;
    auto_fd host =
        on_host ? fd_open_beneath(place->host, versions->name, O_PATH | O_DIRECTORY) : -1;
    /* The host may be removing its own just now. */
    if ((in_layer && layer < 0) ||
        (on_host && host < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP))
        return fail_errno(comparison->error, "cannot keep %s", change->path);
    if (in_layer && !comparison->tree->whole)
        fgetxattr(layer, comparison->fs->opaque_attribute, &opaque, 1);
    struct place inner = {
        change->path,
        layer,
        host,
        place->depth + 1,
        .emptied = S_ISDIR(versions->before.mode) && (place->emptied || !in_layer || opaque == 'y'),
        .covered = place->covered || change->remade,
        .touched = on_host ? host < 0 || is_recent(comparison, &versions->host) : place->touched};
    inner.moved = has_moved(comparison, place, &inner, &versions->host);
    return compare_directory(comparison, &inner);
}

/* One that bx made, or whose mode has not changed, is listed only for what has changed in it. */
static bool compare_directories(struct comparison *comparison, const struct place *place,
                                struct versions *versions)
{
    struct change *change = &versions->change;
    const struct side *before = &versions->before;
    const struct side *seen = versions->seen ? &versions->seen->new : before;
    size_t count = comparison->step->kept.changes.count;
    change->remade |= versions->has_earlier && !S_ISDIR(before->mode);
    if (!descend(comparison, place, versions))
        return false;
    bool as_it_was = S_ISDIR(seen->mode) && (seen->mode & 01777) == (change->new.mode & 01777);
    bool both = S_ISDIR(change->old.mode);
    /* Whose doing another mode is cannot be told, if the host has been at the directory too. */
    change->stale |=
        both && !as_it_was && !versions->has_earlier && is_recent(comparison, &versions->host);
    /* The setgid bit is the host's to keep, and never the command's to set. */
    change->new.mode =
        as_it_was &&S_ISDIR(before->mode)
            ? before->mode
            : (change->new.mode &(S_IFMT | 01777)) | (both ? change->old.mode & S_ISGID : 0);
    if (!as_it_was || comparison->step->kept.changes.count > count)
        record(comparison, place, versions, change->new.mode != before->mode);
    return true;
}

/* What is left is a link, or nothing: a device is overlayfs's mark of a deletion. */
static void compare_other(struct comparison *comparison, const struct place *place,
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
    if (!link)
        change->new = (struct side){0};
    if (before->mode == change->new.mode && (!link || text_equal(before->link, change->new.link)))
        return;
    change->reverted = link && S_ISLNK(change->old.mode) && may_revert(versions) &&
                       text_equal(change->old.link, change->new.link);
    record(comparison, place, versions, true);
}

static struct versions versions_of(const struct comparison *comparison, const struct place *place,
                                   const char *name)
{
    struct step *step = comparison->step;
    struct arena *arena = step->kept.arena;
    const char *path = text_format(arena, "%s%s%s", place->path, *place->path ? "/" : "", name);
    struct versions versions = {name, .host = side_of(arena, place->host, name),
                                .seen = changes_find(&step->baseline, path)};
    struct change *change = &versions.change;
    versions.has_earlier = chain_find(step->chain, path, change);
    /* A directory that only held changes follows the host's. */
    bool follows = S_ISDIR(change->new.mode) && !change_kind(change) && !change->remade &&
                   change->old.mode == versions.host.mode;
    if (!versions.has_earlier || follows) {
        *change = (struct change){.old = versions.host, .new = versions.host};
        versions.has_earlier = false;
    }
    versions.before = change->new;
    change->path = path;
    change->new = side_of(arena, place->layer, name);
    change->reverted = false;
    return versions;
}

static bool compare_entry(struct comparison *comparison, const struct place *place,
                          const char *name)
{
    struct versions versions = versions_of(comparison, place, name);
    const struct change *change = &versions.change;
    if (versions.seen && !S_ISDIR(change->new.mode) && change->new.mode &&
        versions.seen->new.inode == change->new.inode &&versions.seen->new.changed_ns ==
            change->new.changed_ns)
        return true;
    if (place->depth >= DEEPEST || strlen(change->path) > LONGEST_PATH) {
        lose(comparison, change, "it is too deep");
        return true;
    }
    if (S_ISDIR(change->new.mode))
        return compare_directories(comparison, place, &versions);
    /* What is in a directory stays, if the file that replaces it cannot be kept. */
    if (S_ISDIR(versions.before.mode) && change->new.size <= comparison->room &&
        !descend(comparison, place, &versions))
        return false;
    if (S_ISREG(change->new.mode))
        return compare_file(comparison, place, &versions);
    compare_other(comparison, place, &versions);
    return true;
}

static void add_entries(struct arena *arena, int directory, struct strings *names)
{
    auto_dir dir = directory < 0 ? NULL : dir_open(directory, ".");
    for (const struct dirent *entry; dir && (entry = dir_next(dir));)
        vector_push(arena, names, text_format(arena, "%s", entry->d_name));
}

/* Those that the layer has, and those whose absence from it means that they were deleted. */
static struct strings names_in(const struct comparison *comparison, const struct place *place,
                               struct arena *arena)
{
    const struct changes *baseline = &comparison->step->baseline;
    const struct change *own = place->depth > 0 ? changes_find(baseline, place->path) : NULL;
    struct changes seen = own                 ? changes_below(baseline, own)
                          : place->depth == 0 ? *baseline
                                              : (struct changes){0};
    struct strings names = {0};
    add_entries(arena, place->layer, &names);
    for_each (entry, &seen) {
        const char *name = *place->path ? path_below(entry->path, place->path) : entry->path;
        if (name && !strchr(name, '/'))
            vector_push(arena, &names, name);
    }
    if (place->emptied) {
        add_entries(arena, place->host, &names);
        chain_add_names(comparison->step->chain, place->path, arena, &names);
    }
    strings_sort(&names);
    return names;
}

static bool compare_directory(struct comparison *comparison, const struct place *place)
{
    auto_arena arena = {0};
    struct strings names = names_in(comparison, place, &arena);
    for_each (name, &names)
        if ((name == names.items || !text_equal(name[-1], *name)) &&
            !compare_entry(comparison, place, *name))
            return false;
    return true;
}

bool step_compare(struct step *step, const struct sandbox_fs *fs, struct error *error)
{
    struct kept *kept = &step->kept;
    struct comparison comparison = {step, fs, NULL, error, 2 * fs->plan->policy->disk_bytes};
    auto_project project = project_open(kept, error);
    for (enum root root = 0; root < ROOTS && step->layers[root] >= 0; root++) {
        struct side top = side_of(kept->arena, project.roots[root], ".");
        comparison.tree = &step->trees[root];
        chmod(fd_name(step->layers[root]).path, 0700);
        struct place place = {root == ROOT_GIT ? kept->git_path : "", step->layers[root],
                              project.roots[root],
                              .moved = top.inode != comparison.tree->mount->info.st_ino,
                              .touched = !top.mode || is_recent(&comparison, &top)};
        if (!compare_directory(&comparison, &place))
            return false;
    }
    changes_sort(&kept->changes);
    changes_sort(&step->own);
    return !step->chain->damaged || kept_refuse_damaged(step->chain->kept, error);
}
