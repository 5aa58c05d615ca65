/* Compares what an overlay shows with its layers. */
#include "backends/api/classify.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/refresh/internal.h"

#include <fcntl.h>
#include <stdlib.h>

bool file_is_stale(const struct refresher *refresher, const struct view *view, const char *path)
{
    auto_arena arena = {0};
    struct stat shown;
    struct stat host;
    if (!stat_beneath(view->bare, path, &shown) || S_ISDIR(shown.st_mode))
        return false;
    /* The old file is still open, so no new one can have its number. */
    if (stat_beneath(view->host, path, &host) &&
        sandbox_fs_host_inode(shown.st_ino) == sandbox_fs_host_inode(host.st_ino))
        return false;
    const struct plan_mask *mask =
        plan_stand_in(&refresher->plan, view->source, path_join(&arena, view->source, path));
    return !mask && !overlay_has_own(refresher, view, path);
}

struct entry {
    const char *name;
    uint64_t inode;
    bool is_directory;
};

struct entries {
    VECTOR_OF(struct entry);
    bool exists;
};

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->name, ((const struct entry *)b)->name);
}

static struct entries read_entries(struct arena *arena, int top, const char *path)
{
    auto_fd directory = fd_open_beneath(top, path, O_PATH | O_DIRECTORY);
    auto_dir dir = directory < 0 ? NULL : dir_open(directory, ".");
    struct entries entries = {.exists = dir != NULL};
    for (const struct dirent *entry; dir && (entry = dir_next(dir));)
        vector_push(arena, &entries,
                    {text_copy(arena, entry->d_name, strlen(entry->d_name)),
                     sandbox_fs_host_inode(entry->d_ino), dir_entry_is_directory(dir, entry)});
    if (entries.count > 0)
        qsort(entries.items, entries.count, sizeof *entries.items, by_name);
    return entries;
}

static const struct entry *find(const struct entries *entries, const struct entry *wanted)
{
    return entries->count > 0
               ? bsearch(wanted, entries->items, entries->count, sizeof *entries->items, by_name)
               : NULL;
}

/* Whether a kept step explains why the entry differs from the host's. */
static bool is_kept(const struct refresher *refresher, const struct view *view, const char *path,
                    const struct entry *entry, bool is_shown)
{
    auto_arena arena = {0};
    return layers_of_mount(&refresher->plan, view->mount) &&
           ((is_shown && entry->is_directory) ||
            layers_cover(&refresher->plan, view->mount, path_join(&arena, path, entry->name)));
}

bool listing_is_stale(const struct refresher *refresher, const struct view *view, const char *path)
{
    auto_arena arena = {0};
    struct stat info;
    if (!stat_beneath(view->bare, path, &info) || !S_ISDIR(info.st_mode) ||
        plan_stand_in(&refresher->plan, view->source, path_join(&arena, view->source, path)) ||
        overlay_has_own(refresher, view, path))
        return false;
    const struct entries shown = read_entries(&arena, view->bare, path);
    const struct entries host = read_entries(&arena, view->host, path);
    const struct entries own = read_entries(&arena, view->layer, path);
    if (!shown.exists)
        return false;
    if (info.st_nlink == 0 ||
        (!host.exists && !own.exists && !layers_of_mount(&refresher->plan, view->mount)))
        return true;
    for_each (entry, &shown) {
        const struct entry *original = find(&host, entry);
        if (!(original && original->inode == entry->inode) && !find(&own, entry) &&
            !is_kept(refresher, view, path, entry, true))
            return true;
    }
    for_each (entry, &host)
        if (!find(&shown, entry) && !find(&own, entry) &&
            !is_kept(refresher, view, path, entry, false))
            return true;
    /* An overlay lists nothing at all once the host has removed its lower directory. */
    for_each (entry, &own)
        if (shown.count == 0 &&
            stat_beneath(view->layer, path_join(&arena, path, entry->name), &info) &&
            !S_ISCHR(info.st_mode))
            return true;
    return false;
}
