/* The masks of a git directory: its configuration is shown without credentials, and whatever git
 * would later run on the host is frozen. */
#include "backends/api/classify.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/git/config.h"
#include "backends/runtime/plan/git/internal.h"

#include <errno.h>
#include <fcntl.h>

/* As githooks(5) lists them. */
#define HOOK_NAMES                                                                                 \
    "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit "                   \
    "prepare-commit-msg "                                                                          \
    "commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update "      \
    "proc-receive post-receive post-update reference-transaction push-to-checkout pre-auto-gc "    \
    "post-rewrite sendemail-validate fsmonitor-watchman p4-changelist p4-prepare-changelist "      \
    "p4-post-changelist p4-pre-submit post-index-change"

enum { DEEPEST_MODULE = 16, MOST_CONFIGS = 4096 };

void git_freeze(struct plan *plan, const char *directory, const char *name)
{
    if (!plan->guards_host)
        return;
    const char *path = path_join(plan->arena, directory, name);
    const char *parent = path_real(plan->arena, path_parent(plan->arena, path));
    const char *real = path_real(plan->arena, path);
    struct stat info;
    if (parent && lstat(path, &info) == 0 && S_ISLNK(info.st_mode))
        plan_add_mask(plan, MASK_FREEZE, path_join(plan->arena, parent, path_name(path)), NULL);
    /* Nothing can be mounted over a missing file, but its mask still guards a kept or copied change
     * to it. */
    if (real || plan->policy->keep || plan->copies_out)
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

/* Returns whether the file is still to be read. Its includes are relative to the directory that it
 * was found in, even if it is a link, so the same file is read once for each such directory. */
static bool begin_config(struct git_scan *scan, const char *path, int depth)
{
    struct arena *arena = scan->plan->arena;
    const char *parent = path_real(arena, path_parent(arena, path));
    const char *name = parent ? path_join(arena, parent, path_name(path)) : NULL;
    if (!name || scan->over_limit || strings_contain(&scan->configs, name))
        return false;
    if (depth > GIT_INCLUDE_DEPTH)
        scan->over_limit = text_format(arena, "includes more than %d deep", GIT_INCLUDE_DEPTH);
    else if (scan->configs.count == MOST_CONFIGS)
        scan->over_limit = text_format(arena, "more than %d configuration files", MOST_CONFIGS);
    vector_push(arena, &scan->configs, name);
    plan_will_read(scan->plan, parent);
    return !scan->over_limit;
}

/* bx does not read such a file, so it cannot take the credentials out. The file is hidden instead,
 * in case a toolchain or a system directory holds it, and the link to it is frozen. */
void git_mask_unread_config(struct git_scan *scan, const char *link, const char *config)
{
    struct plan *plan = scan->plan;
    struct stat info;
    const char *real = path_real(plan->arena, config);
    git_freeze(plan, "/", link);
    if (!real || stat(real, &info) < 0 || !S_ISREG(info.st_mode))
        return;
    plan_add_mask(plan, MASK_HIDE, real, NULL);
    vector_push(plan->arena, &plan->unread_configs, {link, scan->repository.root});
}

static bool was_rewritten(const struct plan *plan, const char *path)
{
    const char *real = plan->earlier ? path_real(plan->arena, path) : NULL;
    const struct plan_mask *mask = real ? plan_stand_in(plan->earlier, real, real) : NULL;
    return mask && mask->kind == MASK_REPLACE;
}

static void mask_config(struct git_scan *scan, const char *path, int depth)
{
    struct plan *plan = scan->plan;
    struct arena *arena = plan->arena;
    if (!path_exists(path) || !begin_config(scan, path, depth))
        return;
    const char *text = plan_read_file(plan, &scan->repository, path, GIT_CONFIG_LIMIT);
    if (!text && errno == EFBIG)
        scan->over_limit = "a configuration file larger than 1Mi";
    else if (!text && errno == EXDEV)
        git_mask_unread_config(scan, path, path);
    if (!text)
        return;
    struct git_entries entries = git_config_parse(arena, text);
    for_each (entry, &entries) {
        const char *included = git_include_path(arena, entry, path);
        if (included)
            mask_config(scan, included, depth + 1);
        /* A submodule's .git file says where its configuration is. */
        if (git_entry_is(entry, "core.worktree") && entry->value)
            git_freeze(plan, path_join(arena, path_parent(arena, path), entry->value), ".git");
        if (git_entry_is(entry, "core.hookspath") && entry->value && *entry->value) {
            /* husky points this at generated stubs, which run the scripts one level up. */
            const char *hooks = path_expand_home(arena, entry->value);
            if (hooks)
                git_freeze(plan, scan->repository.root,
                           text_ends_with(hooks, "/_") ? path_parent(arena, hooks) : hooks);
        }
    }
    bool changed = git_strip_credentials(arena, &entries);
    if (scan->moved_git_dir && text_equal(path_parent(arena, path), scan->moved_git_dir))
        changed |= drop_worktree_setting(arena, &entries);
    /* A password can also stand in a URL in a comment, which the parser skips. */
    changed |= !text_equal(git_strip_urls(arena, text), text);
    changed = changed || was_rewritten(plan, path);
    const char *real = changed ? path_real(arena, path) : NULL;
    if (real)
        plan_add_mask(plan, MASK_REPLACE, real, git_config_format(arena, &entries));
    else
        git_freeze(plan, "/", path);
}

/* Hooks are often links to scripts that are kept with the sources. */
static void freeze_hooks(struct git_scan *scan, const char *git_dir)
{
    struct plan *plan = scan->plan;
    if (!plan->guards_host)
        return;
    const char *hooks = path_join(plan->arena, git_dir, "hooks");
    const char *real = plan_follow_links(plan, &scan->repository, hooks);
    /* A directory outside the project and the grants is not listed. Only the names that git would
     * run are looked up in it. */
    struct strings names = text_split(plan->arena, !real && errno == EXDEV ? HOOK_NAMES : "", " ");
    if (real)
        plan_will_read(plan, real);
    auto_dir dir = real ? dir_open(AT_FDCWD, real) : NULL;
    git_freeze(plan, git_dir, "hooks");
    for (const struct dirent *entry; dir && (entry = dir_next(dir));)
        if (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN)
            git_freeze(plan, hooks, entry->d_name);
    for_each (name, &names)
        if (path_link_target(plan->arena, AT_FDCWD, path_join(plan->arena, hooks, *name)))
            git_freeze(plan, hooks, *name);
}

const char *git_read_path(const struct git_scan *scan, const char *base, const char *file,
                          const char *prefix)
{
    struct arena *arena = scan->plan->arena;
    const char *text =
        plan_read_file(scan->plan, &scan->repository, path_join(arena, base, file), PATH_MAX);
    const char *named = text ? text_after(text, prefix) : NULL;
    return named ? plan_follow_links(scan->plan, &scan->repository,
                                     path_join(arena, base, text_trim(arena, named, strlen(named))))
                 : NULL;
}

/* A submodule's name may have slashes, so its git directory is at any depth below "modules". */
static void mask_directories_in(struct git_scan *scan, const char *directory, int depth)
{
    struct arena *arena = scan->plan->arena;
    plan_will_read(scan->plan, directory);
    auto_dir dir = scan->over_limit ? NULL : dir_open(AT_FDCWD, directory);
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        if (!dir_entry_is_directory(dir, entry))
            continue;
        const char *path = path_join(arena, directory, entry->d_name);
        if (depth == DEEPEST_MODULE)
            scan->over_limit = text_format(arena, "submodules more than %d levels deep", depth);
        else if (path_exists(path_join(arena, path, "HEAD")))
            git_mask_directory(scan, path, depth + 1);
        else
            mask_directories_in(scan, path, depth + 1);
    }
}

void git_mask_directory(struct git_scan *scan, const char *git_dir, int depth)
{
    struct plan *plan = scan->plan;
    plan_will_read(plan, git_dir);
    mask_config(scan, path_join(plan->arena, git_dir, "config"), 0);
    mask_config(scan, path_join(plan->arena, git_dir, "config.worktree"), 0);
    freeze_hooks(scan, git_dir);
    git_freeze(plan, git_dir, "commondir");
    git_freeze(plan, git_dir, "gitdir");
    if (text_equal(path_name(path_parent(plan->arena, git_dir)), "worktrees"))
        git_mask_worktree_record(scan, git_dir);
    mask_directories_in(scan, path_join(plan->arena, git_dir, "modules"), depth);
    mask_directories_in(scan, path_join(plan->arena, git_dir, "worktrees"), depth);
}
