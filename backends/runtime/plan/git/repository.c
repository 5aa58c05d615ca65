/* A git repository in a granted directory: finds its git directory, takes the credentials out of
 * its configuration, and freezes what git or direnv would later run on the host. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/git/config.h"
#include "backends/runtime/plan/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

/* Where a git directory goes when its own path lies under /work. */
#define DISPLACED_GIT_DIR "/run/git"

/* As githooks(5) lists them. */
#define HOOK_NAMES                                                                                 \
    "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit "                   \
    "prepare-commit-msg "                                                                          \
    "commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update "      \
    "proc-receive post-receive post-update reference-transaction push-to-checkout pre-auto-gc "    \
    "post-rewrite sendemail-validate fsmonitor-watchman p4-changelist p4-prepare-changelist "      \
    "p4-post-changelist p4-pre-submit post-index-change"

enum { DEEPEST_MODULE = 16, MOST_CONFIGS = 4096, SMALL_INDEX = 256 << 10 };

struct guard {
    struct plan *plan;
    struct repository repository;
    const char *moved_git_dir; /* a submodule's, whose core.worktree would mislead git inside */
    struct strings configs;    /* those that have been read, or tried */
    const char *excess;        /* why a part of the repository is left unguarded */
};

/* Both the name and, if it is a link, what it leads to. */
static void freeze(struct plan *plan, const char *directory, const char *name)
{
    if (!plan->guards_host)
        return;
    const char *path = path_join(plan->arena, directory, name);
    const char *parent = path_real(plan->arena, path_parent(plan->arena, path));
    const char *real = path_real(plan->arena, path);
    struct stat info;
    if (parent && lstat(path, &info) == 0 && S_ISLNK(info.st_mode))
        plan_add_mask(plan, MASK_FREEZE, path_join(plan->arena, parent, path_name(path)), NULL);
    /* What does not exist cannot be mounted over, but a kept change to it can be held back. */
    if (real || plan->policy->keep || plan->policy->copy_out.count > 0)
        plan_add_mask(plan, MASK_FREEZE, real ? real : path_clean(plan->arena, path), NULL);
}

static bool drop_worktree_setting(struct arena *arena, struct git_entries *entries)
{
    struct git_entries kept = {0};
    for_each (entry, entries)
        if (!git_entry_is(entry, "core.worktree"))
            vector_push(arena, &kept, *entry);
    bool dropped = kept.count != entries->count;
    *entries = kept;
    return dropped;
}

/* Its includes start from the directory that it was found in, even if it is a link. */
static bool admit_config(struct guard *guard, const char *path, int depth)
{
    struct arena *arena = guard->plan->arena;
    const char *parent = path_real(arena, path_parent(arena, path));
    const char *name = parent ? path_join(arena, parent, path_name(path)) : NULL;
    if (!name || guard->excess || strings_contain(&guard->configs, name))
        return false;
    if (depth > GIT_INCLUDE_DEPTH)
        guard->excess = text_format(arena, "includes more than %d deep", GIT_INCLUDE_DEPTH);
    else if (guard->configs.count == MOST_CONFIGS)
        guard->excess = text_format(arena, "more than %d configuration files", MOST_CONFIGS);
    vector_push(arena, &guard->configs, name);
    return !guard->excess;
}

/* `link` leads out of the view, to `config`. That is not read, so it is hidden in case a toolchain
 * or a system directory holds it. The links to it must not be replaced. */
static void leave_unread(struct guard *guard, const char *link, const char *config)
{
    struct plan *plan = guard->plan;
    struct stat info;
    const char *real = path_real(plan->arena, config);
    freeze(plan, "/", link);
    if (!real || stat(real, &info) < 0 || !S_ISREG(info.st_mode))
        return;
    plan_add_mask(plan, MASK_HIDE, real, NULL);
    vector_push(plan->arena, &plan->unread_configs, {link, guard->repository.root});
}

static void guard_config(struct guard *guard, const char *path, int depth)
{
    struct plan *plan = guard->plan;
    struct arena *arena = plan->arena;
    if (!path_exists(path) || !admit_config(guard, path, depth))
        return;
    const char *text = read_within_plan(plan, &guard->repository, path, GIT_CONFIG_LIMIT);
    if (!text && errno == EFBIG)
        guard->excess = "a configuration file larger than 1Mi";
    else if (!text && errno == EXDEV)
        leave_unread(guard, path, path);
    if (!text)
        return;
    struct git_entries entries = git_config_parse(arena, text);
    for_each (entry, &entries) {
        const char *included = git_include_path(arena, entry, path);
        if (included)
            guard_config(guard, included, depth + 1);
        /* A submodule's .git file says where its configuration is. */
        if (git_entry_is(entry, "core.worktree") && entry->value)
            freeze(plan, path_join(arena, path_parent(arena, path), entry->value), ".git");
        if (git_entry_is(entry, "core.hookspath") && entry->value && *entry->value) {
            /* husky points this at generated stubs, which run the scripts one level up. */
            const char *hooks = path_expand_home(arena, entry->value);
            if (hooks)
                freeze(plan, guard->repository.root,
                       text_ends_with(hooks, "/_") ? path_parent(arena, hooks) : hooks);
        }
    }
    bool changed = git_strip_credentials(arena, &entries);
    if (guard->moved_git_dir && text_equal(path_parent(arena, path), guard->moved_git_dir))
        changed |= drop_worktree_setting(arena, &entries);
    /* A URL in a comment is no entry, but its password is just as real. */
    changed |= !text_equal(git_strip_urls(arena, text), text);
    const char *real = changed ? path_real(arena, path) : NULL;
    if (real)
        plan_add_mask(plan, MASK_REPLACE, real, git_config_format(arena, &entries));
    else
        freeze(plan, "/", path);
}

/* Hooks are often links to scripts that are kept with the sources. */
static void freeze_hooks(struct guard *guard, const char *git_dir)
{
    struct plan *plan = guard->plan;
    if (!plan->guards_host)
        return;
    const char *hooks = path_join(plan->arena, git_dir, "hooks");
    const char *real = resolve_within_plan(plan, &guard->repository, hooks);
    /* A directory outside the view is not opened, but asked for each name that git would run. */
    struct strings names = text_split(plan->arena, !real && errno == EXDEV ? HOOK_NAMES : "", " ");
    auto_dir dir = real ? dir_open(AT_FDCWD, real) : NULL;
    freeze(plan, git_dir, "hooks");
    for (const struct dirent *entry; dir && (entry = dir_next(dir));)
        if (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN)
            freeze(plan, hooks, entry->d_name);
    for_each (name, &names)
        if (path_link_target(plan->arena, AT_FDCWD, path_join(plan->arena, hooks, *name)))
            freeze(plan, hooks, *name);
}

/* The real path that a one-line file of git's names, relative to `base`. */
static const char *read_pointer(const struct guard *guard, const char *base, const char *file,
                                const char *prefix)
{
    struct arena *arena = guard->plan->arena;
    const char *text =
        read_within_plan(guard->plan, &guard->repository, path_join(arena, base, file), PATH_MAX);
    const char *named = text ? text_after(text, prefix) : NULL;
    return named
               ? resolve_within_plan(guard->plan, &guard->repository,
                                     path_join(arena, base, text_trim(arena, named, strlen(named))))
               : NULL;
}

static void guard_git_dir(struct guard *guard, const char *git_dir, int depth);

/* A submodule's name may have slashes, so its git directory is at any depth below "modules". */
static void guard_git_dirs_in(struct guard *guard, const char *directory, int depth)
{
    struct arena *arena = guard->plan->arena;
    auto_dir dir = guard->excess ? NULL : dir_open(AT_FDCWD, directory);
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        if (!dir_entry_is_directory(dir, entry))
            continue;
        const char *path = path_join(arena, directory, entry->d_name);
        if (depth == DEEPEST_MODULE)
            guard->excess = text_format(arena, "submodules more than %d levels deep", depth);
        else if (path_exists(path_join(arena, path, "HEAD")))
            guard_git_dir(guard, path, depth + 1);
        else
            guard_git_dirs_in(guard, path, depth + 1);
    }
}

static void guard_git_dir(struct guard *guard, const char *git_dir, int depth)
{
    struct plan *plan = guard->plan;
    guard_config(guard, path_join(plan->arena, git_dir, "config"), 0);
    guard_config(guard, path_join(plan->arena, git_dir, "config.worktree"), 0);
    freeze_hooks(guard, git_dir);
    freeze(plan, git_dir, "commondir");
    freeze(plan, git_dir, "gitdir");
    /* Another worktree is out of sight, so `git worktree prune` would take it for gone. */
    if (plan->writes_host &&
        text_equal(path_name(path_parent(plan->arena, git_dir)), "worktrees") &&
        !text_equal(git_dir, guard->repository.git_dir)) {
        const char *tree = read_pointer(guard, git_dir, "gitdir", "");
        if (tree && plan->aliased && path_below(tree, guard->repository.root))
            freeze(plan, "/", tree);
        else
            freeze(plan, "/", git_dir);
    }
    guard_git_dirs_in(guard, path_join(plan->arena, git_dir, "modules"), depth);
    guard_git_dirs_in(guard, path_join(plan->arena, git_dir, "worktrees"), depth);
}

static bool is_submodule_of(const struct guard *guard, const char *git_dir, const char *root)
{
    struct arena *arena = guard->plan->arena;
    const char *text = read_within_plan(guard->plan, &guard->repository,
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

/* A .git file is the project's to write, so it is believed only if the directory that it names
 * points back at this project. */
static struct repository follow_git_file(const struct guard *guard)
{
    struct arena *arena = guard->plan->arena;
    const char *root = guard->repository.root;
    const char *git_dir = read_pointer(guard, root, ".git", "gitdir:");
    if (!git_dir)
        return (struct repository){.root = root};
    const char *back = read_pointer(guard, git_dir, "gitdir", "");
    const char *worktrees = path_parent(arena, git_dir);
    if (back && text_equal(back, path_join(arena, root, ".git")) &&
        text_equal(path_name(worktrees), "worktrees") &&
        path_exists(text_format(arena, "%s/../objects", worktrees)))
        return (struct repository){root, git_dir, path_parent(arena, worktrees)};
    if (path_below(git_dir, root) || is_submodule_of(guard, git_dir, root))
        return (struct repository){root, git_dir, git_dir};
    return (struct repository){.root = root};
}

/* Mounts the git directory of a linked worktree or a submodule, in the workspace's own mode. */
static void mount_git_dir(struct plan *plan, const struct repository *repository)
{
    struct arena *arena = plan->arena;
    struct plan_mount mount = {
        .kind = workspace_mount_kind(plan->policy), .as_owner = true, .git_dir = true};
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

bool is_git_directory(struct arena *arena, const char *path)
{
    return path_exists(path_join(arena, path, "HEAD")) &&
           path_exists(path_join(arena, path, "objects"));
}

bool plan_repository(struct plan *plan, const struct plan_mount *mount, struct repository *found,
                     struct error *error)
{
    const char *root = mount->source;
    const char *dot_git = path_join(plan->arena, root, ".git");
    struct guard guard = {.plan = plan, .repository.root = root};
    struct repository repository = {.root = root};
    struct stat info;
    freeze(plan, root, ".envrc");
    /* Changes that are carried out afterwards are judged by their names, and by where these lead.
     */
    struct strings tools = text_split(
        plan->arena,
        mount->workspace && mount->kind != MOUNT_RW && plan->guards_host ? RUN_BY_TOOLS : "", " ");
    for_each (name, &tools)
        if (path_link_target(plan->arena, AT_FDCWD, path_join(plan->arena, root, *name)))
            freeze(plan, root, *name);
    if (lstat(dot_git, &info) < 0) {
        /* The grant may be a git directory itself. */
        if (is_git_directory(plan->arena, root))
            repository.git_dir = repository.common_dir = root;
    } else if (S_ISDIR(info.st_mode)) {
        repository.git_dir = repository.common_dir = dot_git;
    } else if (S_ISLNK(info.st_mode)) {
        repository.git_dir = repository.common_dir =
            resolve_within_plan(plan, &repository, dot_git);
        if (!repository.git_dir && errno == EXDEV)
            leave_unread(&guard, dot_git, path_join(plan->arena, dot_git, "config"));
        plan_add_mask(plan, MASK_FREEZE, dot_git, NULL);
    } else {
        repository = follow_git_file(&guard);
        if (repository.git_dir && mount->workspace) {
            mount_git_dir(plan, &repository);
            guard.moved_git_dir = repository.git_dir;
        }
        freeze(plan, root, ".git");
    }
    guard.repository = repository;
    /* Seen from another of its worktrees, the workspace's own would be frozen. */
    if (repository.common_dir &&
        (mount->target || !plan->git_dir || !text_equal(repository.common_dir, plan->git_dir)))
        guard_git_dir(&guard, repository.common_dir, 0);
    *found = repository;
    if (!guard.excess)
        return true;
    error_set(error, "cannot guard the credentials and hooks of %s: it has %s",
              repository.common_dir, guard.excess);
    error_advise(error, "reduce that, or grant a directory without the repository");
    return false;
}

bool repository_may_track(struct plan *plan, const struct repository *repository,
                          const char *relative, bool directory)
{
    const char *path = path_join(plan->arena, repository->git_dir, "index");
    auto_fd fd = open_within_plan(plan, repository, path);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0 || info.st_size < 12)
        return false;
    size_t size = (size_t)info.st_size;
    /* Searching a large index would slow every start, and a file's outline gives away little. */
    if (!directory && size > SMALL_INDEX)
        return true;
    char *index = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (index == MAP_FAILED)
        return true;
    /* Version 4 abbreviates paths, and a split index keeps them in another file. */
    const char *prefix = text_format(plan->arena, "%s%s", relative, directory ? "/" : "");
    bool may = index[7] > 3 || memmem(index, size, prefix, strlen(prefix)) ||
               memmem(index, size, "link\0", 5);
    munmap(index, size);
    return may;
}
