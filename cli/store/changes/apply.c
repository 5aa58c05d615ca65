/* Chooses the changes to apply, checks them all, makes them, and keeps the rest. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/kept.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* Up to so many files are flushed one by one. More are quicker with their whole file system. */
enum { MOST_FLUSHED = 32 };

static bool check_paths(const struct kept *kept, const struct strings *paths, struct error *error)
{
    for_each (path, paths) {
        bool matched = false;
        for_each (change, &kept->changes)
            matched |= change_is_among(change, &(struct strings){.items = path, .count = 1});
        if (!matched) {
            error_set(error, "the kept run %s has no change to %s", kept->id, **path ? *path : ".");
            return fail_advising(error, "`bx diff --stat %s` lists them", kept->id);
        }
    }
    return true;
}

static const struct change *parent_of(const struct kept *kept, const struct change *change)
{
    auto_arena arena = {0};
    return changes_find(&kept->changes, path_parent(&arena, change->path));
}

/* A directory is made for what is wanted in it, and is not removed while anything stays in it. */
static bool *choose(const struct kept *kept, struct application *application)
{
    const struct change *all = kept->changes.items;
    size_t count = kept->changes.count;
    bool *wanted = arena_alloc(kept->arena, count + 1);
    for (size_t i = 0; i < count; i++) {
        bool asked = change_is_among(&all[i], &application->paths);
        wanted[i] = asked && (all[i].guard == GUARD_NONE || application->include_guarded);
        if (asked && !wanted[i])
            vector_push(kept->arena, &application->held_back, all[i]);
    }
    for (size_t i = count; i-- > 0;) {
        const struct change *parent = parent_of(kept, &all[i]);
        if (parent && !S_ISDIR(parent->new.mode))
            wanted[parent - all] &= wanted[i];
        else if (parent && (parent->guard == GUARD_NONE || application->include_guarded))
            wanted[parent - all] |= wanted[i];
    }
    for (size_t i = 0; i < count; i++) {
        const struct change *parent = parent_of(kept, &all[i]);
        if (parent && !S_ISDIR(parent->old.mode))
            wanted[i] &= wanted[parent - all];
    }
    return wanted;
}

/* Returns the changes that are still to be made. */
static struct changes survey(const struct kept *kept, int project, const bool *wanted,
                             struct application *application)
{
    struct changes pending = {0};
    bool resuming = kept_is_being_applied(kept);
    for (size_t i = 0; i < kept->changes.count; i++) {
        const struct change *change = &kept->changes.items[i];
        enum standing standing =
            wanted[i] ? change_standing(kept, project, change, resuming) : STANDING_DONE;
        if (standing != STANDING_DONE)
            vector_push(kept->arena,
                        standing == STANDING_CONFLICT ? &application->conflicts : &pending,
                        *change);
        if (wanted[i])
            vector_push(kept->arena, &application->applied, *change);
    }
    return pending;
}

static bool write_project(const struct kept *kept, int project, const struct changes *pending,
                          struct error *error)
{
    bool few = pending->count <= MOST_FLUSHED;
    struct enactment enactment = {
        .kept = kept,
        .root = project,
        .placing = {.temporary = text_format(kept->arena, ".bx-%s", kept->id),
                    .durable = few,
                    .inherit = true},
        .on_host = true};
    auto_fd mark = openat(kept->directory, "applying", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (mark < 0)
        return fail_errno(error, "cannot mark the kept run as being applied");
    if (enact(&enactment, pending, error) &&
        (few || syncfs(project) == 0 || fail_errno(error, "cannot flush the project")))
        return true;
    return fail_advising(error, "nothing is lost; put that right and run `bx apply %s` again",
                         kept->id);
}

/* A locked directory stays listed, so that it can be unlocked for the rest. */
static bool keep_the_rest(struct kept *kept, const bool *wanted, struct application *application,
                          struct error *error)
{
    struct changes rest = {0};
    for (size_t i = 0; i < kept->changes.count; i++) {
        struct change change = kept->changes.items[i];
        if (wanted[i])
            change.old = change.new;
        if (!wanted[i] || (S_ISDIR(change.new.mode) && (change.new.mode &S_IRWXU) != S_IRWXU))
            vector_push(kept->arena, &rest, change);
        application->remaining += change_kind(&change) && !wanted[i];
    }
    /* The runs that it continued could now only undo a part of it. */
    for_each (ancestor, &kept->ancestors)
        if (application->applied.count > 0 && !kept_remove(kept->arena, *ancestor, error))
            return false;
    if (application->remaining == 0)
        return kept_remove(kept->arena, kept->id, error);
    kept->changes = rest;
    return kept_write(kept, error) && (unlinkat(kept->directory, "applying", 0) == 0 ||
                                       fail_errno(error, "cannot record the changes"));
}

bool kept_apply(struct kept *kept, struct application *application, struct error *error)
{
    struct stat info;
    auto_fd store = kept_store(kept->arena, error);
    auto_fd project = store < 0 ? -1 : kept_open_project(kept, error);
    if (project < 0)
        return false;
    /* Two runs may change one file, so applies take turns. */
    if (flock(store, LOCK_EX) < 0)
        return fail_errno(error, "cannot lock the kept runs");
    if (fstatat(store, kept->id, &info, 0) < 0)
        return fail(error, "the kept run %s has just been applied or discarded", kept->id);
    if (!kept_load_changes(kept, error) || !check_paths(kept, &application->paths, error))
        return false;
    const bool *wanted = choose(kept, application);
    struct changes pending = survey(kept, project, wanted, application);
    return application->conflicts.count > 0 || (write_project(kept, project, &pending, error) &&
                                                keep_the_rest(kept, wanted, application, error));
}
