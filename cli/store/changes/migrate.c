/* Version 1 of the store has a directory for each run, named by its id:
 *
 *     run        where, when and what ran, and the ids of all the runs that it continues
 *     changes    the sum of all its steps, without the directories that only hold changes
 *     1, 2, ...  the bytes of files
 *     applying   empty
 *
 * Each becomes a run that needs no other, and whose layer is built when it is first continued. Its
 * new directory gets links to the old bytes, so migrating takes no room, and can be killed. */
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "cli/store/changes/chain.h"
#include "cli/store/changes/project.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define OLD_STORE "changes/v1"
#define OLD_FORMAT "bx kept run 1"

enum { ID_LENGTH = 16 };

struct old_run {
    struct kept kept;
    struct strings ancestors;
    int failure; /* the errno if its record exists but cannot be read now, or 0 */
};

static struct old_run read_run(struct arena *arena, int store, const char *id)
{
    struct old_run old = {.kept = {.arena = arena, .directory = -1, .id = id}};
    struct kept *kept = &old.kept;
    struct fields fields = fields_read(arena, store, path_join(arena, id, "run"));
    old.failure = fields.at || errno == ENOENT ? 0 : errno;
    const char **const texts[] = {&kept->workspace, &kept->cwd, &kept->session, &kept->command,
                                  &kept->status};
    bool known = text_equal(fields_take_text(&fields), OLD_FORMAT);
    for_each_in (text, texts)
        **text = fields_take_text(&fields);
    kept->started_ns = fields_take_number(&fields);
    fields_take_tally(&fields);
    while (fields_remain(&fields))
        vector_push(arena, &old.ancestors, fields_take_text(&fields));
    kept->damaged = !known || fields.damaged;
    return old;
}

static struct side take_side(struct fields *fields)
{
    int64_t numbers[7];
    for_each_in (number, numbers)
        *number = fields_take_number(fields);
    return (struct side){.mode = (mode_t)numbers[0],
                         .size = (uint64_t)numbers[1],
                         .inode = (uint64_t)numbers[2],
                         .links = (uint64_t)numbers[3],
                         .changed_ns = numbers[4],
                         .modified_ns = numbers[5],
                         .blob = (uint64_t)numbers[6],
                         .link = fields_take_text(fields)};
}

/* Adds the directories above `path` that the sorted list, so far, lacks. */
static void add_directories(struct kept *kept, const struct project *project, const char *path)
{
    struct change directory = {.path = path_parent(kept->arena, path)};
    if (!*directory.path || changes_find(&kept->changes, directory.path))
        return;
    add_directories(kept, project, directory.path);
    directory.old = project_side(project, kept->arena, directory.path);
    if (!S_ISDIR(directory.old.mode))
        directory.old = (struct side){.mode = S_IFDIR | 0755};
    directory.new = directory.old;
    vector_push(kept->arena, &kept->changes, directory);
}

static bool read_changes(struct kept *kept, struct fields fields)
{
    auto_project project = project_open(kept, &(struct error){0});
    for (int64_t left = fields_take_number(&fields); left > 0 && !fields.damaged; left--) {
        struct change change = {.path = fields_take_text(&fields)};
        change.guard = (enum path_guard)fields_take_number(&fields);
        change.stale = fields_take_number(&fields);
        change.old = take_side(&fields);
        change.new = take_side(&fields);
        change.new.inode = 0;
        add_directories(kept, &project, change.path);
        vector_push(kept->arena, &kept->changes, change);
    }
    return !fields.damaged;
}

/* Links the old run's files into the draft. Its records are linked too, under other names, so that
 * even a damaged run loses nothing. */
static bool link_files(struct arena *arena, int old, int draft)
{
    auto_dir dir = dir_open(old, ".");
    for (const struct dirent *entry; dir && (errno = 0, entry = dir_next(dir));) {
        const char *name = entry->d_name;
        if (!text_after(name, "new-") &&
            linkat(old, name, draft,
                   text_in_list(name, "run changes", ' ') ? text_format(arena, "%s.v1", name)
                                                          : name,
                   0) < 0)
            return false;
    }
    return dir && errno == 0;
}

static const char *name_with_id(const struct strings *names, const char *id)
{
    for_each (name, names)
        if (text_ends_with(*name, id))
            return *name;
    return NULL;
}

/* A run that was damaged stays so, and can be discarded. */
static bool migrate_run(struct old_run *old, int store, int runs, const struct strings *names)
{
    struct kept *kept = &old->kept;
    const char *draft_name;
    for (size_t i = old->ancestors.count; i-- > 0 && !kept->from;)
        kept->from = name_with_id(names, old->ancestors.items[i]);
    if (old->ancestors.count > 0)
        kept->from_id = old->ancestors.items[old->ancestors.count - 1];
    int64_t after = kept_order(kept->from) + 1;
    kept->name =
        kept_name(kept->arena, kept->started_ns > after ? kept->started_ns : after, kept->id);
    auto_fd directory = openat(store, kept->id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_fd drafts = kept_store(kept->arena, "drafts", &(struct error){0});
    auto_fd draft = drafts < 0 ? -1 : store_draft_directory(kept->arena, drafts, &draft_name);
    if (draft < 0 || directory < 0 || !link_files(kept->arena, directory, draft))
        return false;
    struct fields changes = fields_read(kept->arena, directory, "changes");
    if ((!changes.at && errno != ENOENT) || (errno = old->failure))
        return false;
    if (!kept->damaged && read_changes(kept, changes) && !chain_start(kept, draft))
        return false;
    return renameat(drafts, draft_name, runs, kept->name) == 0 && fsync(runs) == 0;
}

static int earliest_first(const void *a, const void *b)
{
    size_t first = ((const struct old_run *)a)->ancestors.count;
    size_t second = ((const struct old_run *)b)->ancestors.count;
    return (first > second) - (first < second);
}

static bool migrate_store(struct arena *arena, int store, int runs, struct error *error)
{
    struct {
        VECTOR_OF(struct old_run);
    } all = {0};
    struct strings names = kept_names(arena, runs);
    auto_dir dir = dir_open(store, ".");
    for (const struct dirent *entry; dir && (entry = dir_next(dir));)
        if (strlen(entry->d_name) == ID_LENGTH)
            vector_push(arena, &all,
                        read_run(arena, store, text_format(arena, "%s", entry->d_name)));
    if (all.count > 1)
        qsort(all.items, all.count, sizeof *all.items, earliest_first);
    for_each (old, &all) {
        auto_arena own = {0};
        old->kept.arena = &own;
        if ((!name_with_id(&names, old->kept.id) && !migrate_run(old, store, runs, &names)) ||
            !store_remove_directory(store, old->kept.id)) {
            error_set_errno(error, "cannot bring the kept run %s up to date", old->kept.id);
            return fail_advising(error, "it is as it was, in %s; put that right and try again",
                                 path_in_user_directory(arena, USER_STATE, "bx/" OLD_STORE));
        }
        if (old->kept.name)
            vector_push(arena, &names, text_format(arena, "%s", old->kept.name));
    }
    return true;
}

bool kept_migrate(struct arena *arena, struct error *error)
{
    const char *path = path_in_user_directory(arena, USER_STATE, "bx/" OLD_STORE);
    if (!path || !path_exists(path))
        return true;
    auto_fd runs = kept_lock_store(arena, error);
    if (runs < 0)
        return false;
    auto_fd store = store_require(arena, USER_STATE, OLD_STORE, "changes", error);
    /* An apply by the earlier release holds this lock. */
    if (store >= 0 && flock(store, LOCK_EX) < 0)
        return fail_errno(error, "cannot lock %s", path);
    if (store < 0 || !migrate_store(arena, store, runs, error))
        return false;
    store_sweep(store);
    rmdir(path);
    return true;
}
