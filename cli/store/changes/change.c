/* Compares, counts and sorts changes. */
#include "cli/store/changes/change.h"

#include "backends/base/path.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int64_t nanoseconds_of(struct timespec time)
{
    const int64_t most = INT64_MAX / 1000000000 - 1;
    return (time.tv_sec > most    ? most
            : time.tv_sec < -most ? -most
                                  : time.tv_sec) *
               1000000000 +
           time.tv_nsec;
}

struct side side_of(struct arena *arena, int parent, const char *name)
{
    struct stat info;
    if (parent < 0 || fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return (struct side){0};
    const char *link = S_ISLNK(info.st_mode) ? path_link_target(arena, parent, name) : NULL;
    return (struct side){.mode = info.st_mode,
                         .size = S_ISREG(info.st_mode) ? (uint64_t)info.st_size : 0,
                         .inode = info.st_ino,
                         .links = info.st_nlink,
                         .changed_ns = nanoseconds_of(info.st_ctim),
                         .modified_ns = nanoseconds_of(info.st_mtim),
                         .link = link || !S_ISLNK(info.st_mode) ? link : ""};
}

bool entry_exists(int parent, const char *name)
{
    return faccessat(parent, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

const char *entry_path(struct arena *arena, const char *directory, const char *name)
{
    return text_format(arena, "%s%s%s", directory, *directory ? "/" : "", name);
}

bool side_is_same_file(const struct side *then, const struct side *now)
{
    if (then->mode != now->mode || !then->mode || S_ISDIR(then->mode))
        return then->mode == now->mode;
    return then->inode == now->inode && then->size == now->size &&
           then->modified_ns == now->modified_ns &&
           (!S_ISLNK(now->mode) || text_equal(then->link, now->link));
}

bool side_is_intact(const struct side *then, const struct side *now)
{
    /* Replacing one hard link of a file updates the ctime that its other links show. */
    return side_is_same_file(then, now) &&
           (!then->mode || S_ISDIR(then->mode) || then->changed_ns == now->changed_ns ||
            now->links < then->links);
}

bool side_is_same_version(const struct side *a, const struct side *b)
{
    return a->mode == b->mode && a->changed_ns == b->changed_ns && a->run && b->run &&
           text_equal(a->run, b->run);
}

int side_order(const struct side *a, const struct side *b)
{
    return a->size != b->size
               ? (a->size > b->size) - (a->size < b->size)
               : (a->modified_ns > b->modified_ns) - (a->modified_ns < b->modified_ns);
}

bool same_bytes(int a, int b)
{
    char first[32768];
    char second[sizeof first];
    for (off_t at = 0;;) {
        ssize_t got = pread(a, first, sizeof first, at);
        if (got < 0 || pread(b, second, sizeof second, at) != got ||
            memcmp(first, second, (size_t)got) != 0)
            return false;
        if (got == 0)
            return true;
        at += got;
    }
}

const char *change_kind(const struct change *change)
{
    if (change->reverted || (S_ISDIR(change->old.mode) && change->old.mode == change->new.mode))
        return NULL;
    return !change->old.mode ? "added" : !change->new.mode ? "deleted" : "modified";
}

bool change_is_in_git(const struct change *change)
{
    return text_after(change->path, "../") || path_is_in_git_directory(change->path);
}

bool change_is_git_index(const struct change *change)
{
    return text_ends_with(change->path, "/index") && change_is_in_git(change);
}

const char *guard_name(enum path_guard guard)
{
    return guard == PATH_RUNS_CODE ? "runs_code" : guard == PATH_HIDDEN ? "hidden" : NULL;
}

void tally_count(struct tally *tally, const struct change *change, int step)
{
    if (!change_kind(change))
        return;
    *(!change->old.mode   ? &tally->added
      : !change->new.mode ? &tally->deleted
                          : &tally->modified) += (uint64_t)step;
    tally->guarded += change->guard == PATH_UNGUARDED ? 0 : (uint64_t)step;
}

struct tally changes_tally(const struct changes *changes)
{
    struct tally tally = {0};
    for_each (change, changes)
        tally_count(&tally, change, 1);
    return tally;
}

uint64_t tally_total(const struct tally *tally)
{
    return tally->added + tally->modified + tally->deleted;
}

const char *tally_text(struct arena *arena, const struct tally *tally)
{
    const struct {
        uint64_t count;
        const char *name;
    } parts[] = {
        {tally->added, "added"}, {tally->modified, "modified"}, {tally->deleted, "deleted"}};
    struct builder text = {.arena = arena};
    uintmax_t total = tally_total(tally);
    const char *before = " (";
    if (total == 0)
        return "no changes";
    builder_format(&text, "%ju change%s", total, total == 1 ? "" : "s");
    for_each_in (part, parts) {
        if (part->count > 0) {
            builder_format(&text, "%s%ju %s", before, (uintmax_t)part->count, part->name);
            before = ", ";
        }
    }
    if (tally->guarded > 0)
        builder_format(&text, "; %ju guarded", (uintmax_t)tally->guarded);
    return text_format(arena, "%s)", text.data);
}

/* A slash sorts before every other byte, so a directory's entries follow it at once. */
int change_path_order(const char *a, const char *b)
{
    const unsigned char *first = (const unsigned char *)a;
    const unsigned char *second = (const unsigned char *)b;
    for (; *first && *first == *second; first++)
        second++;
    return (*first == '/' ? 1 : 2 * *first) - (*second == '/' ? 1 : 2 * *second);
}

static int by_path(const void *a, const void *b)
{
    return change_path_order(((const struct change *)a)->path, ((const struct change *)b)->path);
}

void changes_sort(struct changes *changes)
{
    if (changes->count > 1)
        qsort(changes->items, changes->count, sizeof *changes->items, by_path);
}

struct change *changes_find(const struct changes *changes, const char *path)
{
    return changes->count == 0 ? NULL
                               : bsearch(&(struct change){.path = path}, changes->items,
                                         changes->count, sizeof *changes->items, by_path);
}

struct change *changes_find_parent(const struct changes *changes, const struct change *change)
{
    auto_arena arena = {0};
    return changes_find(changes, path_parent(&arena, change->path));
}

struct changes changes_below(const struct changes *changes, const struct change *directory)
{
    struct changes below = {.items = changes->items + (directory - changes->items) + 1};
    while (below.items + below.count < changes->items + changes->count &&
           path_below(below.items[below.count].path, directory->path))
        below.count++;
    return below;
}

struct changes changes_overlay(const struct changes *lower, const struct changes *upper,
                               struct arena *arena)
{
    struct changes sum = {
        arena_alloc(arena, (lower->count + upper->count + 1) * sizeof *sum.items)};
    for (size_t l = 0, u = 0; l < lower->count || u < upper->count;) {
        int order = l == lower->count ? 1
                    : u == upper->count
                        ? -1
                        : change_path_order(lower->items[l].path, upper->items[u].path);
        sum.items[sum.count++] = order < 0 ? lower->items[l] : upper->items[u++];
        l += order <= 0;
    }
    return sum;
}

void changes_prune(struct changes *changes)
{
    size_t first = changes->count;
    for (size_t i = changes->count; i-- > 0;)
        if (change_kind(&changes->items[i]) ||
            (first < changes->count &&
             path_below(changes->items[first].path, changes->items[i].path)))
            changes->items[--first] = changes->items[i];
    changes->count -= first;
    if (first > 0)
        changes->items += first;
    changes->capacity = 0;
}

bool change_is_among(const struct change *change, const struct strings *paths)
{
    for_each (path, paths)
        if (!**path || path_below(change->path, *path))
            return true;
    return paths->count == 0;
}
