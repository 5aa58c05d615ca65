/* Finds the git directory of a granted directory, wherever its ".git" leads. */
#include "backends/api/classify.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/git/config.h"
#include "backends/runtime/plan/git/internal.h"

#include <errno.h>
#include <fcntl.h>

/* Where a git directory goes when its own path lies under /work. */
#define DISPLACED_GIT_DIR "/run/git"

static bool is_submodule_of(const struct git_scan *scan, const char *git_dir, const char *root)
{
    struct arena *arena = scan->plan->arena;
    const char *text = plan_read_file(scan->plan, &scan->repository,
                                      path_join(arena, git_dir, "config"), GIT_CONFIG_LIMIT);
    struct git_entries entries = git_config_parse(arena, text ? text : "");
    for_each (entry, &entries) {
        if (!git_entry_is(entry, "core.worktree") || !entry->value)
            continue;
        const char *tree = path_real(arena, path_join(arena, git_dir, entry->value));
        return tree && text_equal(tree, root);
    }
    return false;
}

/* The project can write anything in a .git file, so the file is believed only if the directory that
 * it names points back at this project. */
static struct repository follow_git_file(const struct git_scan *scan)
{
    struct arena *arena = scan->plan->arena;
    const char *root = scan->repository.root;
    const char *git_dir = git_read_path(scan, root, ".git", "gitdir:");
    if (!git_dir)
        return (struct repository){.root = root};
    const char *back = git_read_path(scan, git_dir, "gitdir", "");
    const char *worktrees = path_parent(arena, git_dir);
    if (back && text_equal(back, path_join(arena, root, ".git")) &&
        text_equal(path_name(worktrees), "worktrees") &&
        path_exists(text_format(arena, "%s/../objects", worktrees)))
        return (struct repository){root, git_dir, path_parent(arena, worktrees)};
    if (path_below(git_dir, root) || is_submodule_of(scan, git_dir, root))
        return (struct repository){root, git_dir, git_dir};
    return (struct repository){.root = root};
}

/* Mounts the git directory of a linked worktree or a submodule, in the workspace's own mode. */
static void mount_git_dir(struct plan *plan, const struct repository *repository,
                          enum mount_kind kind)
{
    struct arena *arena = plan->arena;
    struct plan_mount mount = {.kind = kind, .as_owner = true, .git_dir = true};
    mount.source = mount.target = repository->common_dir;
    if (path_below(mount.source, plan->workspace) || stat(mount.source, &mount.info) < 0)
        return;
    if (path_below(mount.target, WORK_DIRECTORY))
        mount.target = DISPLACED_GIT_DIR;
    vector_push(arena, &plan->mounts, mount);
    plan->git_dir = mount.source;
    const char *inside =
        path_join(arena, mount.target, path_below(repository->git_dir, mount.source));
    plan_add_mask(plan, MASK_REPLACE, path_join(arena, plan->workspace, ".git"),
                  text_format(arena, "gitdir: %s\n", inside));
}

bool git_is_directory(struct arena *arena, const char *path)
{
    return path_exists(path_join(arena, path, "HEAD")) &&
           path_exists(path_join(arena, path, "objects"));
}

bool git_protect_repository(struct plan *plan, const struct plan_mount *mount,
                            struct repository *found, struct error *error)
{
    const char *root = mount->source;
    const char *dot_git = path_join(plan->arena, root, ".git");
    struct git_scan scan = {.plan = plan, .repository.root = root};
    struct repository repository = {.root = root};
    struct stat info;
    git_freeze(plan, root, ".envrc");
    /* A kept or copied change is guarded by its name. Where that name is a link, a change to its
     * target must be guarded too.
     */
    struct strings tools = text_split(
        plan->arena,
        mount->workspace && mount->kind != MOUNT_RW && plan->guards_host ? RUN_BY_TOOLS : "", " ");
    for_each (name, &tools)
        if (path_link_target(plan->arena, AT_FDCWD, path_join(plan->arena, root, *name)))
            git_freeze(plan, root, *name);
    if (lstat(dot_git, &info) < 0) {
        /* The grant may be a git directory itself. */
        if (git_is_directory(plan->arena, root))
            repository.git_dir = repository.common_dir = root;
    } else if (S_ISDIR(info.st_mode)) {
        repository.git_dir = repository.common_dir = dot_git;
    } else if (S_ISLNK(info.st_mode)) {
        repository.git_dir = repository.common_dir = plan_follow_links(plan, &repository, dot_git);
        if (!repository.git_dir && errno == EXDEV)
            git_mask_unread_config(&scan, dot_git, path_join(plan->arena, dot_git, "config"));
        plan_add_mask(plan, MASK_FREEZE, dot_git, NULL);
    } else {
        repository = follow_git_file(&scan);
        if (repository.git_dir && mount->workspace) {
            mount_git_dir(plan, &repository, mount->kind);
            scan.moved_git_dir = repository.git_dir;
        }
        git_freeze(plan, root, ".git");
    }
    scan.repository = repository;
    /* The workspace's git directory is not searched again from another of its worktrees, which
     * would freeze the workspace's own part of it. */
    if (repository.common_dir &&
        (mount->target || !plan->git_dir || !text_equal(repository.common_dir, plan->git_dir)))
        git_mask_directory(&scan, repository.common_dir, 0);
    *found = repository;
    if (!scan.over_limit)
        return true;
    error_set(error, "cannot guard the credentials and hooks of %s: it has %s",
              repository.common_dir, scan.over_limit);
    error_advise(error, "reduce that, or grant a directory without the repository");
    return false;
}
