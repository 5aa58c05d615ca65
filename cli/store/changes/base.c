/* Hands a chain to the sandbox, and checks it against the sandbox's other mounts. */
#include "cli/store/changes/base.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"

#include <fcntl.h>
#include <unistd.h>

/* Returns a copy of the chain with the run's directory opened again. The sandbox is built by a
 * child that has closed bx's descriptors. bx itself still holds their locks. */
static struct chain reopened(const struct layers *layers, struct kept *kept)
{
    const struct base *base = (const struct base *)layers;
    struct chain chain = base->chain;
    *kept = base->kept;
    kept->directory =
        open(path_join(kept->arena, layers->store, kept->name), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    chain.kept = kept;
    return chain;
}

static const char *prefix_of(const struct kept *kept, const struct plan_mount *mount)
{
    return mount->git_dir ? kept->git_path : "";
}

static bool replay(const struct layers *layers, const struct plan_mount *mount, int tree,
                   struct command_user user, struct error *error)
{
    auto_arena arena = {0};
    struct kept kept;
    struct chain chain = reopened(layers, &kept);
    auto_fd directory = kept.directory;
    struct changes sum;
    struct writer writer = {&kept, .deletions = DELETIONS_MADE, .keep_times = true,
                            .owner = {.set_owner = user.foreign, .uid = user.uid, .gid = user.gid}};
    if (chain_sum(&chain, 0, &arena, &sum, error) &&
        writer_write_tree(&writer, tree, prefix_of(&kept, mount), &sum, error))
        return true;
    if (!kept.damaged)
        error_advise(error, "the kept changes are copied in here, so give it enough --disk");
    return fail_within(error, "cannot continue from %s", kept.id);
}

/* Returns whether the kept steps determine what is at a path: they have changed it, or have left
 * something other than a directory above it. */
static bool chain_decides(struct chain *chain, const char *path, struct change *found)
{
    auto_arena arena = {0};
    if (chain_find(chain, path, found))
        return change_kind(found) != NULL;
    while (*(path = path_parent(&arena, path)))
        if (chain_find(chain, path, found))
            return change_kind(found) && !S_ISDIR(found->new.mode);
    return false;
}

static bool find_deciding_change(const struct layers *layers, const struct plan_mount *mount,
                                 const char *relative, struct change *found)
{
    struct kept kept;
    struct chain chain = reopened(layers, &kept);
    auto_fd directory = kept.directory;
    return chain_decides(&chain, path_join(kept.arena, prefix_of(&kept, mount), relative), found);
}

static bool decides(const struct layers *layers, const struct plan_mount *mount,
                    const char *relative)
{
    return find_deciding_change(layers, mount, relative, &(struct change){0});
}

static bool covers(const struct layers *layers, const struct plan_mount *mount,
                   const char *relative)
{
    struct kept kept;
    struct change found;
    struct chain chain = reopened(layers, &kept);
    auto_fd directory = kept.directory;
    const char *path = path_join(kept.arena, prefix_of(&kept, mount), relative);
    if (chain_find(&chain, path, &found))
        return true;
    while (*(path = path_parent(kept.arena, path)))
        if (chain_find(&chain, path, &found))
            return !S_ISDIR(found.new.mode);
    return false;
}

static int64_t changed_at(const struct layers *layers, const struct plan_mount *mount,
                          const char *relative)
{
    struct change found;
    return find_deciding_change(layers, mount, relative, &found) ? found.new.changed_ns : 0;
}

bool base_open(struct base *base, struct arena *arena, const char *id, const char *session,
               struct error *error)
{
    bool found;
    struct layers *layers = &base->layers;
    if (!kept_open(&base->kept, arena, id, session, &found, error))
        return false;
    if (!found)
        return text_equal(id, LATEST);
    if (!chain_open(&base->chain, &base->kept, error) || !chain_prepare(&base->chain, error))
        return false;
    const char *directory = path_link_target(arena, AT_FDCWD, fd_name(base->kept.directory).path);
    if (!directory)
        return fail_errno(error, "cannot find the kept run %s", base->kept.id);
    *layers = (struct layers){.store = path_parent(arena, directory),
                              .mountable = true,
                              .replay = replay,
                              .decides = decides,
                              .covers = covers,
                              .changed_at = changed_at};
    for (size_t i = base->chain.count; i-- > 0;) {
        const struct chain_layer *layer = &base->chain.items[i];
        layers->mountable &= layer->summary.state == LAYER_MOUNTABLE;
        vector_push(arena, &layers->workspace,
                    path_join(arena, layer->path, layer_tree_name(ROOT_WORKSPACE)));
        if (layer->summary.has_git)
            vector_push(arena, &layers->git_dir,
                        path_join(arena, layer->path, layer_tree_name(ROOT_GIT)));
    }
    return true;
}

/* Converts a path in the sandbox to a path in the kept run. Returns NULL if it has none. */
static const char *kept_path_of(const struct base *base, const struct plan *plan,
                                const char *inside)
{
    for_each (mount, &plan->mounts) {
        const char *relative = path_below(inside, mount->target);
        if (relative && (mount->workspace || (mount->git_dir && base->kept.git_path)))
            return path_join(plan->arena, prefix_of(&base->kept, mount), relative);
    }
    return NULL;
}

static bool check_grant(struct base *base, const struct plan *plan, const struct plan_mount *mount,
                        struct result *result, struct error *error)
{
    struct change found;
    const char *path = kept_path_of(base, plan, mount->target);
    if (!path || base->chain.count == 0)
        return true;
    bool decided = chain_decides(&base->chain, path, &found);
    /* A link that an earlier step made would decide where the grant is mounted. */
    if (decided && S_ISLNK(found.new.mode)) {
        error_set(error, "the kept run %s has made %s a symbolic link, and a grant is to go at %s",
                  base->kept.id, found.path, mount->target);
        return fail_advising(error, "drop that grant, or apply or discard the run first");
    }
    if (decided || !*path || chain_find(&base->chain, path, &found))
        result_notice(result, plan->arena,
                      (struct notice){NOTICE_COVERED, mount->target,
                                      "they stay kept; without that grant the command sees them"});
    return true;
}

/* Returns the options that choose the run's workspace, and start the command where it would have
 * started. */
static const char *options_for_workspace(const struct kept *kept, const struct plan *plan)
{
    struct arena *arena = kept->arena;
    const char *option = text_format(arena, "-w %s", text_shell_word(arena, kept->workspace));
    const char *start = path_below(plan->cwd, WORK_DIRECTORY);
    const char *below =
        start ? path_below(path_join(arena, plan->workspace, start), kept->workspace) : NULL;
    return below && *below
               ? text_format(arena, "%s --chdir %s", option,
                             text_shell_word(arena, path_join(arena, WORK_DIRECTORY, below)))
               : option;
}

bool base_check(struct base *base, const struct plan *plan, const char *git_path,
                struct result *result, struct error *error)
{
    const struct kept *kept = &base->kept;
    if (!text_equal(kept->workspace, plan->workspace)) {
        error_set(error, "the kept run %s is of another workspace", kept->id);
        return fail_advising(error, "pass %s", options_for_workspace(kept, plan));
    }
    if (base->layers.git_dir.count > 0 && !(git_path && text_equal(git_path, kept->git_path))) {
        error_set(error,
                  "the kept run %s has changed the git directory %s, which is no longer the "
                  "workspace's",
                  kept->id, kept_host_path(kept, kept->arena, kept->git_path));
        return fail_advising(error, "move it back, or apply or discard the run first");
    }
    for_each (mount, &plan->mounts)
        if (!mount->workspace && !mount->git_dir && mount->kind != MOUNT_ALIAS &&
            !check_grant(base, plan, mount, result, error))
            return false;
    for_each (program, &plan->runnable) {
        const char *path = path_below(*program, WORK_DIRECTORY);
        if (path && chain_decides(&base->chain, path, &(struct change){0})) {
            error_set(error, "the kept run %s has changed %s, which the tool rules let run",
                      kept->id, path);
            return fail_advising(error, "review and apply it first");
        }
    }
    return !base->chain.damaged || kept_refuse_damaged(&base->kept, error);
}

/* A run that was applied or discarded meanwhile has stayed in the store only for this sandbox, and
 * can now be removed. */
void base_close(struct base *base)
{
    struct kept *kept = &base->kept;
    bool forgotten = kept->directory >= 0 && faccessat(kept->directory, "run", F_OK, 0) < 0;
    chain_close(&base->chain);
    fd_close(&kept->directory);
    auto_fd runs = forgotten ? kept_lock_store(kept->arena, &(struct error){0}) : -1;
    if (runs >= 0)
        kept_remove_unused(kept->arena, runs);
}
