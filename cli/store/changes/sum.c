/* Adds up a run's steps for review. Whether a path is guarded can depend on other paths and on the
 * host, and both may have changed since its step. So each path is classified again. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/chain.h"
#include "cli/store/changes/project.h"

#include <errno.h>
#include <fcntl.h>

struct applied_tree {
    struct tree_reader reader;
    const struct project *project;
    const char *git_dir; /* or NULL */
};

static int open_as_applied(const struct tree_reader *reader, const char *host_path)
{
    auto_arena arena = {0};
    const struct applied_tree *tree = (const struct applied_tree *)reader;
    const struct kept *kept = tree->project->kept;
    const char *path = path_below(host_path, kept->workspace);
    const char *in_git = !path && tree->git_dir ? path_below(host_path, tree->git_dir) : NULL;
    if (!path && !in_git)
        return -1;
    path = path ? path : path_join(&arena, kept->git_path, in_git);
    const struct change *change = changes_find(&kept->changes, path);
    if (change)
        return kept_open_bytes(kept, change, &change->new);
    return project_read_file(tree->project, path);
}

/* git removes a directory of its own once it is empty, and creates it again on demand. So if such a
 * directory is missing on the host, the apply creates it. */
static void make_missing_directory(const struct project *project, struct change *change)
{
    auto_arena arena = {0};
    const char *above = path_parent(&arena, change->path);
    if (change_kind(change) || !change_is_in_git(&(struct change){.path = above}))
        return;
    auto_fd directory = project_open_path(project, change->path, O_PATH);
    if (directory < 0 && errno == ENOENT && S_ISDIR(change->new.mode))
        change->old = (struct side){.link = "", .run = change->old.run};
}

/* If the project can no longer be planned, each path stays as its step classified it. */
static void reclassify_guards(struct kept *kept)
{
    struct plan plan;
    struct error unused;
    if (kept->changes.count == 0 ||
        !plan_of_project(&plan, kept->arena, kept->workspace, &kept->hide, &unused))
        return;
    auto_project project = project_open(kept, &unused);
    struct applied_tree tree = {{open_as_applied},
                                &project,
                                kept->git_path ? kept_host_path(kept, kept->arena, kept->git_path)
                                               : NULL};
    for_each (change, &kept->changes) {
        auto_arena arena = {0};
        make_missing_directory(&project, change);
        if (change_kind(change) && change->guard == PATH_UNGUARDED)
            change->guard = plan_guard_of_change(&plan, &tree.reader,
                                                 kept_host_path(kept, &arena, change->path),
                                                 change->old.mode, change->new.mode);
    }
}

bool kept_load_changes(struct kept *kept, struct error *error)
{
    auto_chain chain = {0};
    if (!chain_open(&chain, kept, error) ||
        !chain_sum(&chain, 0, kept->arena, &kept->changes, error))
        return false;
    reclassify_guards(kept);
    kept->tally = changes_tally(&kept->changes);
    return true;
}
