/* Compares the run's layer with the project, and keeps the difference. The layer is the command's
 * work: no link in it is followed, and its depth and its bytes are bounded. Of the project, only
 * what the layer names is looked at. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/store.h"
#include "backends/base/units.h"
#include "cli/store/changes/kept.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Up to this size, a file's old bytes are kept too, so that a diff outlasts a change on the host.
 */
#define LARGEST_OLD (8 * MIB)

enum { DEEPEST = 256, LONGEST_PATH = PATH_MAX - 1, MOST_NOTED = 100 };

struct comparison {
    struct collector *collector;
    const struct stage *stage;
    struct arena *arena;
    struct error *error;
    uint64_t blobs, room;
};

/* One directory, on both sides. Either descriptor is -1 where there is no directory. */
struct place {
    const char *path;
    int layer, host;
    int depth;
    bool replaced; /* nothing of the host's shows through */
    bool moved;    /* on the host, since the run began, as far as its times tell */
    bool
        touched; /* the host has added or removed entries since then, here or where it is missing */
};

/* The command may have locked its own files, and it is gone now. */
static int open_in_layer(int parent, const char *name, const struct side *side)
{
    mode_t needed = S_ISDIR(side->mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    if ((side->mode & needed) != needed)
        item_set_mode(parent, name, (side->mode & 0777) | needed);
    return fd_open_beneath(parent, name, O_RDONLY | O_NONBLOCK);
}

static void note_layer(struct collector *collector, int parent, const char *name, const char *path)
{
    struct arena *arena = collector->kept->arena;
    auto_dir dir = dir_open(parent, name);
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        struct change seen = {
            .path = text_format(arena, "%s%s%s", path, *path ? "/" : "", entry->d_name),
            .new = side_of(arena, dirfd(dir), entry->d_name)};
        vector_push(arena, &collector->baseline, seen);
        if (S_ISDIR(seen.new.mode))
            note_layer(collector, dirfd(dir), entry->d_name, seen.path);
    }
}

void collect_begin(struct collector *collector, const struct stage *stage)
{
    struct timespec now;
    struct timespec coarse;
    note_layer(collector, stage->layer, ".", "");
    changes_sort(&collector->baseline);
    /* Files get their times from a clock that moves in ticks. After the next, every change on
     * either side has a later ctime than all that was there before. */
    clock_gettime(CLOCK_REALTIME, &now);
    for (int naps = 0; naps < 100 && clock_gettime(CLOCK_REALTIME_COARSE, &coarse) == 0 &&
                       (coarse.tv_sec < now.tv_sec ||
                        (coarse.tv_sec == now.tv_sec && coarse.tv_nsec <= now.tv_nsec));
         naps++)
        usleep(500);
}

static bool leave_out(struct comparison *comparison, const char *path, const char *why)
{
    struct strings *left_out = &comparison->collector->left_out;
    if (left_out->count < MOST_NOTED)
        vector_push(comparison->arena, left_out,
                    text_format(comparison->arena, "%.300s: %s", path, why));
    return true;
}

/* A run that continues another shares the bytes that have stayed the same. */
static bool keep_bytes(struct comparison *comparison, struct side *side, int file,
                       uint64_t inherited)
{
    const struct kept *parent = comparison->collector->parent;
    int directory = comparison->collector->kept->directory;
    auto_arena arena = {0};
    const char *name = units_count(&arena, side->blob = ++comparison->blobs);
    auto_fd earlier = inherited ? kept_open_blob(parent, inherited) : -1;
    if (earlier >= 0 && (file < 0 || same_bytes(earlier, file)) &&
        linkat(parent->directory, units_count(&arena, inherited), directory, name, 0) == 0)
        return true;
    if (file < 0) {
        side->blob = 0;
        return true;
    }
    auto_fd copy = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return (copy >= 0 &&
            item_copy(&(struct item){.read = item_read_descriptor, .source = &file}, copy)) ||
           fail_errno(comparison->error, "cannot keep the changes");
}

static const struct change *earlier_change(const struct comparison *comparison, const char *path)
{
    const struct kept *parent = comparison->collector->parent;
    return parent ? changes_find(&parent->changes, path) : NULL;
}

/* In a copy, bx has seen what the command started from. */
static bool is_as_seen(const struct comparison *comparison, const struct change *change)
{
    const struct change *seen = changes_find(&comparison->collector->baseline, change->path);
    return seen && seen->new.size == change->old.size &&
           seen->new.modified_ns == change->old.modified_ns;
}

static void record(struct comparison *comparison, const struct place *place, struct change change)
{
    struct kept *kept = comparison->collector->kept;
    const struct change *earlier = earlier_change(comparison, change.path);
    if (!S_ISDIR(change.old.mode) && change.old.mode)
        change.stale = change.old.changed_ns > kept->started_ns ||
                       (place->moved && !is_as_seen(comparison, &change));
    if (earlier)
        change.stale = earlier->stale || !side_is_intact(&earlier->old, &change.old);
    change.guard = change_kind(&change) ? guard_of(comparison->stage, &change) : GUARD_NONE;
    vector_push(comparison->arena, &kept->changes, change);
}

/* Where the two turn out to be the same, there is no change. */
static bool compare_file(struct comparison *comparison, const struct place *place, const char *name,
                         struct change *change)
{
    const struct change *earlier = earlier_change(comparison, change->path);
    auto_fd new = open_in_layer(place->layer, name, &change->new);
    auto_fd old =
        S_ISREG(change->old.mode) ? fd_open_beneath(place->host, name, O_RDONLY | O_NONBLOCK) : -1;
    if (new < 0)
        return fail_errno(comparison->error, "cannot keep %s", change->path);
    bool same = old >= 0 && change->old.size == change->new.size &&
                (change->old.mode & 0777) == (change->new.mode & 0777);
    if (same && (same_bytes(old, new) ||
                 (text_ends_with(change->path, ".git/index") && same_git_index(old, new))))
        return true;
    /* Holes and hard links can make a layer seem far larger than its disk. */
    if (change->new.size > comparison->room)
        return leave_out(comparison, change->path, "the changes are over twice the size of --disk");
    comparison->room -= change->new.size;
    /* The command changed a file that the host has since removed. overlayfs marks what it has
     * copied, but also what the command has moved here; so the host must have been at the directory
     * too. */
    const char *origin = comparison->stage->origin_attribute;
    change->stale = !change->old.mode &&
                    (origin ? fgetxattr(new, origin, NULL, 0) >= 0 && place->touched
                            : changes_find(&comparison->collector->baseline, change->path) != NULL);
    bool from_earlier = earlier && earlier->old.blob;
    if (!keep_bytes(comparison, &change->new, new, earlier ? earlier->new.blob : 0) ||
        (old >= 0 && change->old.size <= LARGEST_OLD &&
         !keep_bytes(comparison, &change->old, from_earlier ? -1 : old,
                     from_earlier ? earlier->old.blob : 0)))
        return false;
    record(comparison, place, *change);
    return true;
}

static bool compare_directory(struct comparison *comparison, const struct place *place);

static bool descend(struct comparison *comparison, const struct place *place, const char *name,
                    const struct change *change)
{
    char opaque = 0;
    auto_fd layer =
        S_ISDIR(change->new.mode) ? open_in_layer(place->layer, name, &change->new) : -1;
    auto_fd host =
        S_ISDIR(change->old.mode) ? fd_open_beneath(place->host, name, O_PATH | O_DIRECTORY) : -1;
    if ((S_ISDIR(change->new.mode) && layer < 0) || (S_ISDIR(change->old.mode) && host < 0))
        return fail_errno(comparison->error, "cannot keep %s", change->path);
    if (layer >= 0 && comparison->stage->opaque_attribute)
        fgetxattr(layer, comparison->stage->opaque_attribute, &opaque, 1);
    /* A new entry moves both of a directory's times. Being renamed moves only the one. */
    bool moved = change->old.changed_ns > comparison->collector->kept->started_ns &&
                 change->old.changed_ns != change->old.modified_ns;
    return compare_directory(
        comparison,
        &(struct place){change->path, layer, host, place->depth + 1,
                        place->replaced || layer < 0 || opaque == 'y', place->moved || moved,
                        host < 0
                            ? place->touched
                            : change->old.changed_ns > comparison->collector->kept->started_ns});
}

/* One that bx made, or whose mode has not changed, is a change only for what has changed in it. */
static bool compare_directories(struct comparison *comparison, const struct place *place,
                                const char *name, struct change *change, const struct change *seen)
{
    const struct changes *changes = &comparison->collector->kept->changes;
    size_t before = changes->count;
    if (!descend(comparison, place, name, change))
        return false;
    bool both = S_ISDIR(change->old.mode);
    bool as_it_was = seen ? seen->new.mode == change->new.mode
                          : both && (change->old.mode & 01777) == (change->new.mode & 01777);
    /* Whose doing another mode is cannot be told, if the host has been at the directory too. */
    change->stale =
        both && !as_it_was && change->old.changed_ns > comparison->collector->kept->started_ns;
    /* The setgid bit is the host's to keep, and never the command's to set. */
    change->new.mode = both &&as_it_was ? change->old.mode
                                        : (change->new.mode &(S_IFMT | 01777)) |
                                              (both ? change->old.mode & S_ISGID : 0);
    if (!as_it_was ||
        (changes->count > before && (!both || (change->old.mode & S_IRWXU) != S_IRWXU)))
        record(comparison, place, *change);
    return true;
}

static bool compare_entry(struct comparison *comparison, const struct place *place,
                          const char *name)
{
    struct arena *arena = comparison->arena;
    struct change change = {
        .path = text_format(arena, "%s%s%s", place->path, *place->path ? "/" : "", name),
        .old = side_of(arena, place->host, name),
        .new = side_of(arena, place->layer, name)};
    const struct change *seen = changes_find(&comparison->collector->baseline, change.path);
    if (seen && !S_ISDIR(change.new.mode) && seen->new.inode == change.new.inode &&
        seen->new.changed_ns == change.new.changed_ns)
        return true;
    if (place->depth >= DEEPEST || strlen(change.path) > LONGEST_PATH)
        return leave_out(comparison, change.path, "it is too deep");
    if (S_ISDIR(change.new.mode))
        return compare_directories(comparison, place, name, &change,
                                   seen && S_ISDIR(seen->new.mode) ? seen : NULL);
    if (S_ISDIR(change.old.mode) && !descend(comparison, place, name, &change))
        return false;
    if (S_ISREG(change.new.mode)) {
        change.new.mode &= S_IFMT | 0777;
        return compare_file(comparison, place, name, &change);
    }
    /* A device is overlayfs's mark of a deletion. */
    if (S_ISFIFO(change.new.mode) || S_ISSOCK(change.new.mode)) {
        if ((change.old.mode & S_IFMT) == (change.new.mode &S_IFMT))
            return true;
        leave_out(comparison, change.path, "it is a FIFO or a socket");
    }
    if (!S_ISLNK(change.new.mode))
        change.new = (struct side){0};
    if (change.old.mode != change.new.mode ||
        (change.new.link && !text_equal(change.old.link, change.new.link)))
        record(comparison, place, change);
    return true;
}

static bool compare_directory(struct comparison *comparison, const struct place *place)
{
    auto_arena arena = {0};
    auto_dir layer = place->layer < 0 ? NULL : dir_open(place->layer, ".");
    for (const struct dirent *entry; layer && (entry = dir_next(layer));)
        if (!compare_entry(comparison, place, entry->d_name))
            return false;
    if (place->host < 0 || (!place->replaced && !comparison->stage->whole))
        return true;
    auto_dir host = dir_open(place->host, ".");
    for (const struct dirent *entry; host && (entry = dir_next(host));) {
        /* A copy lacks more than what was deleted: what it left out, and what the host has made
         * since. */
        bool missing =
            place->layer < 0 ||
            (faccessat(place->layer, entry->d_name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
             (place->replaced || changes_find(&comparison->collector->baseline,
                                              path_join(&arena, place->path, entry->d_name))));
        if (missing && !compare_entry(comparison, place, entry->d_name))
            return false;
    }
    return true;
}

bool collect_finish(struct collector *collector, const struct stage *stage, struct error *error)
{
    struct kept *kept = collector->kept;
    struct comparison comparison = {collector, stage, kept->arena,
                                    error,     0,     2 * stage->view->policy->disk_bytes};
    const char *draft;
    auto_fd store = kept_store(kept->arena, error);
    auto_fd host = store < 0 ? -1 : kept_open_project(kept, error);
    if (host < 0)
        return false;
    auto_fd directory = kept->directory = store_draft_directory(kept->arena, store, &draft);
    if (directory < 0)
        return fail_errno(error, "cannot keep the changes");
    chmod(fd_name(stage->layer).path, 0700);
    kept->changes = (struct changes){0};
    bool compared = compare_directory(
        &comparison,
        &(struct place){.path = "",
                        .layer = stage->layer,
                        .host = host,
                        .touched = side_of(kept->arena, host, ".").changed_ns > kept->started_ns});
    changes_sort(&kept->changes);
    if (compared && kept_write(kept, error) &&
        ((store_retire(store, kept->id) && renameat(store, draft, store, kept->id) == 0) ||
         fail_errno(error, "cannot keep the changes")))
        return true;
    store_retire(store, draft);
    return false;
}
