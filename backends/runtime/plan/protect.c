/* Plans the masks of each host path that a run reaches, by a mount or by a copy. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/git/git.h"
#include "backends/runtime/plan/internal.h"

#include <fcntl.h>

enum { DEEPEST_COPY = 256 };

/* Secrets, git's credentials and what would run on the host, in one directory. */
static bool protect_directory(struct plan *plan, struct plan_mount mount, bool hides,
                              struct error *error)
{
    struct repository repository;
    struct strings hidden = {0};
    plan_will_read(plan, mount.source);
    if (!git_protect_repository(plan, &mount, &repository, error) ||
        (hides && !find_hidden(plan, mount.source, plan->hide, &hidden, error)))
        return false;
    vector_push(plan->arena, &plan->protected, mount.source);
    for_each (path, &hidden) {
        const char *relative = path_below(*path, mount.source);
        bool stub = repository.git_dir &&
                    git_may_track(plan, &repository, relative, path_is_directory(*path));
        plan_add_mask(plan, stub ? MASK_STUB : MASK_HIDE, *path, NULL);
        *path = relative;
    }
    if (mount.kind == MOUNT_RW && repository.common_dir && hidden.count > 0)
        git_replace_info(plan, &repository, &hidden);
    if (mount.workspace)
        git_configure_user(plan, &repository, &hidden);
    return true;
}

bool plan_protect_directory(struct plan *plan, const char *directory, struct error *error)
{
    return (plan->workspace && text_equal(directory, plan->workspace)) ||
           protect_directory(plan, (struct plan_mount){.kind = MOUNT_RO, .source = directory}, true,
                             error);
}

static bool protect_repository(struct plan *plan, const char *root, struct error *error)
{
    return strings_contain(&plan->protected, root) ||
           protect_directory(plan, (struct plan_mount){.kind = MOUNT_RO, .source = root}, false,
                             error);
}

/* A part of a repository may hold its submodules, or a file that its configuration includes. One
 * that cannot be read whole stops only a run that reaches into its git directory. */
static bool protect_repositories_around(struct plan *plan, const char *path, struct error *error)
{
    struct arena *arena = plan->arena;
    for (const char *at = path; is_project(plan, at); at = path_parent(arena, at)) {
        if (at != path && plan->workspace && text_equal(at, plan->workspace))
            break;
        bool is_git_dir = git_is_directory(arena, at);
        if ((is_git_dir || path_exists(path_join(arena, at, ".git"))) &&
            !protect_repository(plan, at, error) && is_git_dir)
            return false;
    }
    return true;
}

static bool overlap(const char *a, const char *b)
{
    return path_below(a, b) || path_below(b, a);
}

/* Whether `path` reaches into the directory that a plain run would have had as its workspace. */
static bool reaches_other_project(const struct plan *plan, const char *path)
{
    const char *cwd = plan->host_cwd;
    return cwd && !(plan->workspace && path_below(cwd, plan->workspace)) && overlap(cwd, path) &&
           is_project(plan, cwd);
}

static bool protect_surroundings(struct plan *plan, const char *path, struct error *error)
{
    return protect_repositories_around(plan, path, error) &&
           (!reaches_other_project(plan, path) ||
            protect_repositories_around(plan, plan->host_cwd, error));
}

/* A writable grant above or below the current directory hides what a plain run would. */
static bool protect_current_project(struct plan *plan, struct error *error)
{
    bool reached = false;
    for_each (mount, &plan->mounts) {
        if (mount->kind != MOUNT_RW || !mount->source || !S_ISDIR(mount->info.st_mode) ||
            plan_is_own_path(plan, mount->source) || !reaches_other_project(plan, mount->source))
            continue;
        if (text_equal(mount->source, plan->host_cwd))
            return true;
        reached = true;
    }
    return !reached ||
           protect_directory(plan, (struct plan_mount){.kind = MOUNT_RW, .source = plan->host_cwd},
                             true, error);
}

bool plan_protect(struct plan *plan, struct error *error)
{
    if (plan->hide)
        return true;
    for_each (mount, &plan->mounts)
        plan->writes_host |= mount->kind == MOUNT_RW;
    plan->copies_out |= plan->policy->copy_out.count > 0;
    plan->guards_host = plan->writes_host || plan->policy->keep || plan->copies_out;
    plan->hide = patterns_compile(plan->arena, &plan->policy->hide);
    freeze_policy_files(plan);
    /* By index, because a linked worktree adds a mount. */
    size_t count = plan->mounts.count;
    for (size_t i = 0; i < count; i++) {
        struct plan_mount mount = plan->mounts.items[i];
        plan->mounts.items[i].searched = true;
        if (mount.source && S_ISDIR(mount.info.st_mode) && !plan_is_own_path(plan, mount.source) &&
            !protect_directory(plan, mount, mount.workspace || mount.kind == MOUNT_RW, error))
            return false;
    }
    if (!protect_current_project(plan, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct plan_mount mount = plan->mounts.items[i];
        /* A plain run does not pay for a search above its workspace. */
        if (mount.source && S_ISDIR(mount.info.st_mode) && !plan_is_own_path(plan, mount.source) &&
            (!mount.workspace || strstr(mount.source, ".git/")) &&
            !protect_surroundings(plan, mount.source, error))
            return false;
    }
    if (plan->git_dir)
        plan->level = plan_level(plan);
    plan->found_masks = plan->masks.count;
    return true;
}

/* A copy reads the whole tree in any case, so every repository in it can be found. */
static bool protect_repositories_below(struct plan *plan, int parent, const char *name,
                                       const char *path, int depth, struct error *error)
{
    auto_arena arena = {0};
    auto_dir dir = depth > DEEPEST_COPY ? NULL : dir_open(parent, name);
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        if (text_in_list(entry->d_name, ".git HEAD", ' ') &&
            !protect_repository(plan, text_copy(plan->arena, path, strlen(path)), error))
            return false;
        if (!text_equal(entry->d_name, ".git") && dir_entry_is_directory(dir, entry) &&
            !protect_repositories_below(plan, dirfd(dir), entry->d_name,
                                        path_join(&arena, path, entry->d_name), depth + 1, error))
            return false;
    }
    return true;
}

/* Either end of a copy has the masks that a writable grant of it would. */
static bool protect_copied_place(struct plan *plan, const char *path, struct error *error)
{
    if (reaches_other_project(plan, path) && !text_equal(path, plan->host_cwd) &&
        !plan_protect_directory(plan, plan->host_cwd, error))
        return false;
    return !path_is_directory(path) || plan_protect_directory(plan, path, error);
}

bool plan_protect_input(struct plan *plan, const char *source, bool nested, struct error *error)
{
    vector_push(plan->arena, &plan->copied, source);
    if (!protect_copied_place(plan, source, error) ||
        (nested && path_is_directory(source) &&
         !protect_repositories_below(plan, AT_FDCWD, source, source, 0, error)))
        return false;
    return protect_surroundings(plan, source, error);
}

bool plan_protect_output(struct plan *plan, const char *destination, bool nested,
                         struct error *error)
{
    /* What was left out of a copy, or rewritten in it, must not be lost when it is copied back. */
    for_each (named, &plan->policy->copy_in) {
        struct plan_mount input;
        if (!text_equal(*named, "-") && resolve_source(plan, *named, &input, &(struct error){0}) &&
            overlap(input.source, destination) &&
            !plan_protect_input(plan, input.source, nested, error))
            return false;
    }
    /* A plain directory may hold keys that an earlier run has copied there, and the copy can be
     * repeated, so nothing in it is hidden. The home directory and its like are not plain. */
    struct stat info;
    bool plain = lstat(path_join(plan->arena, destination, ".git"), &info) < 0 &&
                 is_project(plan, destination) && !reaches_other_project(plan, destination);
    bool protected =
        plain ? !path_is_directory(destination) || protect_repository(plan, destination, error)
              : protect_copied_place(plan, destination, error);
    return protected && protect_surroundings(plan, destination, error);
}

/* An unread configuration may name any directory of its repository for hooks. The link may have
 * been planted by a command, so the advice does not spell out a grant of its target. */
bool plan_can_guard_hooks(const struct plan *plan, const char *written, struct error *error)
{
    for_each (unread, &plan->unread_configs) {
        if (!overlap(unread->root, written) && !overlap(unread->link, written))
            continue;
        error_set(error,
                  "cannot guard git's hooks: %s is a symbolic link that leads out of the project",
                  unread->link);
        return fail_advising(error, "remove the link; if you made it yourself, granting its target "
                                    "with --ro lets both bx and the command read it");
    }
    return true;
}

struct plan plan_duplicate(const struct plan *plan)
{
    struct plan copy = *plan;
    /* Without room to spare, a vector moves before it grows. */
    copy.masks.capacity = copy.protected.capacity = copy.copied.capacity = 0;
    copy.unread_configs.capacity = copy.secret_files.capacity = copy.own_directories.capacity = 0;
    return copy;
}
