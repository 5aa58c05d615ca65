/* Finds the clean files that the host has changed; see follow.h. */
#include "cli/store/checkpoint/follow.h"

#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/checkpoint/file_clock.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/xattr.h>

#define PATIENCE (10 * SECOND)
/* A file system may round its times, or take them from another machine. */
#define CLOCK_MARGIN_NS INT64_C(2000000000)

static void add_reported(const struct save *save, const struct strings *host_paths,
                         struct changes *paths)
{
    for (enum root root = 0; root < ROOTS && save->step.layers[root] >= 0; root++) {
        for_each (host_path, host_paths) {
            const char *relative = path_below(*host_path, save->step.trees[root].mount->source);
            if (relative && *relative)
                vector_push(
                    save->arena, paths,
                    {entry_path(save->arena, root == ROOT_GIT ? save->step.kept.git_path : "",
                                relative)});
        }
    }
}

/* Nothing is clean in a directory that only the sandbox has, such as one of installed packages. */
static bool is_own_directory(struct save *save, const struct change *seen)
{
    auto_arena arena = {0};
    struct change entry;
    return S_ISDIR(seen->new.mode) && chain_find(&save->whole, seen->path, &entry) &&
           change_kind(&entry) &&
           !change_is_clean(&entry, &save->live.applied, &(struct side){0}) &&
           !project_side(&save->checkpoints->project, &arena, seen->path).mode;
}

static void add_indexed(const struct save *save, const struct index *index, struct changes *paths)
{
    for (size_t at = 0; at < index->count; at++)
        vector_push(save->arena, paths, {text_format(save->arena, "%s", index_path(index, at))});
}

static void add_all(struct save *save, struct changes *paths)
{
    const struct changes *baseline = &save->step.baseline;
    const size_t mounted = save->checkpoints->base->chain.count;
    for (size_t i = 0; i < baseline->count; i++) {
        if (is_own_directory(save, &baseline->items[i]))
            i += changes_below(baseline, &baseline->items[i]).count;
        else
            vector_push(save->arena, paths, {baseline->items[i].path});
    }
    if (mounted > 0)
        add_indexed(save, &save->live.applied, paths);
    for (size_t i = 0; i < mounted; i++) {
        struct index reverted = {0};
        chain_open_index(&save->sealed, &save->sealed.items[i], "reverted", &reverted);
        add_indexed(save, &reverted, paths);
        index_close(&reverted);
    }
    vector_push(save->arena, paths, {save->step.git_index_path});
}

/* Without an entry, the file was equal to the host's when it was saved. */
static bool is_clean_and_behind(struct save *save, struct followed_path *at)
{
    struct change entry;
    struct side base = {0};
    const bool has_entry = chain_find(&save->whole, at->path, &entry);
    if (has_entry ? !change_is_clean(&entry, &save->live.applied, &base) && change_kind(&entry)
                  : changes_find(save->live.first_baseline, at->path) != NULL)
        return false;
    at->host = project_side(&save->checkpoints->project, at->arena, at->path);
    at->is_stale = has_entry && entry.stale;
    if (base.mode && side_is_intact(&base, &at->host))
        return false;
    at->own = followed_path_side(at);
    if (S_ISDIR(at->own.mode) || S_ISCHR(at->own.mode))
        return S_ISDIR(at->own.mode) ? !S_ISDIR(at->host.mode) : at->host.mode != 0;
    if (S_ISFIFO(at->own.mode) || S_ISSOCK(at->own.mode))
        return false;
    return has_entry || at->own.mode != at->host.mode || at->own.size != at->host.size ||
           at->host.changed_ns >= at->own.changed_ns;
}

/* The sandbox would have a mixture, since what the host adds there cannot be shown. */
static bool is_in_replaced_directory(const struct save *save, const struct followed_path *at)
{
    struct stat info;
    for (const char *above = at->relative; *(above = path_parent(at->arena, above));) {
        char opaque = 0;
        auto_fd file = fd_open_beneath(at->layer, above, O_PATH | O_NOFOLLOW);
        if (file < 0)
            continue;
        if (fstat(file, &info) < 0 || !S_ISDIR(info.st_mode))
            return true;
        getxattr(fd_name(file).path, save->view->fs->opaque_attribute, &opaque, 1);
        if (opaque == 'y')
            return true;
    }
    return false;
}

static bool is_as_saved(const struct save *save, const struct followed_path *at)
{
    const struct change *seen = changes_find(&save->step.baseline, at->path);
    if (!seen || seen->new.mode != at->own.mode)
        return !seen && !at->own.mode;
    return S_ISCHR(at->own.mode) ||
           (seen->new.inode == at->own.inode &&
            (S_ISDIR(at->own.mode) || seen->new.changed_ns == at->own.changed_ns));
}

static bool follow_path(struct follower *follower, const char *path, struct error *error)
{
    auto_arena arena = {0};
    struct save *save = &follower->save;
    struct followed_path at = {&arena, path};
    const enum root root = kept_locate(&save->step.kept, path, &at.relative);
    at.mount = save->step.trees[root].mount;
    at.layer = save->step.layers[root];
    if (at.layer < 0 || save->step.trees[root].is_copy ||
        save->checkpoints->project.roots[root] < 0 || !is_clean_and_behind(save, &at))
        return true;
    at.in_kept_layer = layers_cover(save->view->fs->plan, at.mount, at.relative);
    if ((!at.own.mode && !at.in_kept_layer) || is_in_replaced_directory(save, &at))
        return true;
    if (is_as_saved(save, &at))
        return follow_write(follower, &at, error);
    follower->wants_save = true;
    return true;
}

/* Goes backwards, so that a directory comes after what is in it. */
static bool follow_paths(struct follower *follower, struct error *error)
{
    struct changes paths = {0};
    struct error later;
    bool succeeded = true;
    if (follower->request->paths)
        add_reported(&follower->save, follower->request->paths, &paths);
    else
        add_all(&follower->save, &paths);
    changes_sort(&paths);
    for (size_t i = paths.count; i-- > 0;)
        if (i == 0 || !text_equal(paths.items[i].path, paths.items[i - 1].path))
            succeeded &= follow_path(follower, paths.items[i].path, succeeded ? error : &later);
    changes_sort(&follower->followed);
    return succeeded;
}

/* Sets `*again` if it has saved files that it could not judge before. */
static bool follow_once(const struct checkpoints *checkpoints, const struct live_view *view,
                        struct live_follow *request, bool *again, struct error *error)
{
    struct follower follower = {.request = request};
    struct result result = {0};
    bool succeeded = save_open(&follower.save, checkpoints, view, &result, error) &&
                     follow_paths(&follower, error);
    save_close(&follower.save);
    *again = *again && follower.wants_save;
    if (follower.followed.count == 0 && !*again)
        return succeeded;
    checkpoints->shared->has_followed = true;
    auto_save save = {0};
    return saves_note_outcome(checkpoints,
                              save_make(&save, checkpoints, view,
                                        (struct save_options){.followed = follower.followed},
                                        &result, error),
                              error) &&
           succeeded;
}

static bool follow_locked(const struct checkpoints *checkpoints, const struct live_view *view,
                          struct live_follow *follow, struct error *error)
{
    bool again = true;
    if (!saves_await_store(PATIENCE, error))
        return false;
    const bool succeeded = follow_once(checkpoints, view, follow, &again, error);
    return again ? follow_once(checkpoints, view, follow, &(bool){false}, error) : succeeded;
}

bool checkpoints_follow(const struct checkpoints *checkpoints, const struct live_view *view,
                        struct live_follow *follow, struct error *error)
{
    struct shared_saves *shared = checkpoints->shared;
    const struct saved *state = &shared->states[shared->current];
    if ((view->commands == 0 && !state->has_baseline && !*state->parent) ||
        (!follow->paths && !follow_may_be_needed(checkpoints)))
        return true;
    auto_fd lock = saves_lock(checkpoints, PATIENCE, error);
    if (lock < 0)
        return false;
    const int64_t began_ns = file_clock_now(checkpoints->clock);
    if (!follow->paths && !checkpoints_have_command(checkpoints))
        shared->follows_later = false;
    const bool succeeded = follow_locked(checkpoints, view, follow, error);
    if (!succeeded)
        shared->follows_later = true;
    else if (!follow->paths)
        shared->followed_ns = MAX(shared->followed_ns, began_ns - CLOCK_MARGIN_NS);
    return succeeded;
}
