/* Forgets kept runs, and removes them once no later step and no running sandbox uses them. */
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "backends/base/tree.h"
#include "cli/store/changes/apply.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

bool kept_forget(struct arena *arena, int runs, const char *name, struct strings *notes,
                 struct error *error)
{
    struct kept kept = kept_read(arena, runs, name);
    if (kept.forgotten)
        return true;
    auto_fd directory = kept.directory = openat(runs, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (marker_read(&kept).kind != MARKER_NONE && !kept.damaged &&
        !(kept_load_changes(&kept, error) && apply_recover(&kept, notes, error)) && !kept.damaged)
        return false;
    return renameat(directory, "run", directory, "forgotten") == 0 ||
           (errno == ENOENT && mknodat(directory, "forgotten", S_IFREG | 0600, 0) == 0) ||
           fail_errno(error, "cannot remove the kept run %s", kept.id);
}

struct strings kept_earlier_names(const struct kept *kept, int runs)
{
    struct strings earlier = {0};
    const char *below = kept->below;
    for (const char *name = kept->from; name;) {
        struct kept step = kept_read(kept->arena, runs, name);
        vector_push(kept->arena, &earlier, name);
        name = !step.damaged ? step.from : kept_order(below) < kept_order(name) ? below : NULL;
        below = step.below;
    }
    return earlier;
}

/* The oldest is forgotten first. If bx is killed meanwhile, no earlier step can then be mistaken
 * for the latest. */
bool kept_forget_earlier(const struct kept *kept, int runs, struct strings *notes,
                         struct error *error)
{
    struct strings earlier = kept_earlier_names(kept, runs);
    struct strings names = kept->sandbox ? kept_names(kept->arena, runs) : (struct strings){0};
    for_each (name, &names)
        if (text_equal(kept_id_in(*name), kept->id) && !text_equal(*name, kept->name))
            vector_push(kept->arena, &earlier, *name);
    for (size_t i = earlier.count; i-- > 0;)
        if (!kept_forget(kept->arena, runs, earlier.items[i], notes, error))
            return false;
    return true;
}

bool kept_remove_directory(struct arena *arena, int parent, const char *name)
{
    const char *draft;
    auto_fd drafts = kept_store(arena, "drafts", &(struct error){0});
    /* The empty draft only reserves a name. If the disk is too full for it, the directory is
     * removed in place. */
    auto_fd place = drafts < 0 ? -1 : store_draft_directory(arena, drafts, &draft);
    return place >= 0 && renameat(parent, name, drafts, draft) == 0 ? tree_remove(drafts, draft)
                                                                    : tree_remove(parent, name);
}

static int latest_first(const void *a, const void *b)
{
    return strcmp(*(const char *const *)b, *(const char *const *)a);
}

void kept_remove_unused(struct arena *arena, int runs)
{
    struct strings names = kept_names(arena, runs);
    bool *needed = arena_alloc(arena, names.count + 1);
    for (size_t i = 0; i < names.count; i++) {
        auto_arena record = {0};
        struct kept kept = kept_read(&record, runs, names.items[i]);
        auto_fd directory =
            kept.forgotten && !needed[i] ? openat(runs, kept.name, O_RDONLY | O_CLOEXEC) : -1;
        if (directory >= 0 && flock(directory, LOCK_EX | LOCK_NB) == 0) {
            kept_remove_directory(&record, runs, kept.name);
            continue;
        }
        const char *const needs[] = {kept.from, kept.below};
        for_each_in (need, needs) {
            const char **found =
                *need ? bsearch(need, names.items, names.count, sizeof *need, latest_first) : NULL;
            needed[found ? (size_t)(found - names.items) : names.count] = true;
        }
    }
}

void kept_sweep(struct arena *arena)
{
    const char *path = path_in_user_directory(arena, USER_STATE, "bx/" KEPT_STORE "/drafts");
    struct stat info;
    /* On most file systems, a link count of 2 means that there is no subdirectory, and so no
     * draft. */
    auto_fd drafts = path && stat(path, &info) == 0 && info.st_nlink != 2
                         ? kept_store(arena, "drafts", &(struct error){0})
                         : -1;
    if (drafts >= 0)
        store_sweep(drafts);
}
