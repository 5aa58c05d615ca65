/* Plans the masks of each host path that a run reaches, by a mount or by a copy. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/jail/view/parts.h"

#include <fcntl.h>

enum { DEEPEST_COPY = 256 };

/* Secrets, git's credentials and what would run on the host, in one directory. */
static bool protect_directory(struct view *view, struct view_mount mount, bool hides,
                              struct error *error)
{
    struct repository repository;
    struct strings hidden = {0};
    if (!plan_repository(view, &mount, &repository, error) ||
        (hides && !find_hidden(view, mount.source, view->hide, &hidden, error)))
        return false;
    vector_push(view->arena, &view->protected, mount.source);
    for_each (path, &hidden) {
        const char *relative = path_below(*path, mount.source);
        bool outline = repository.git_dir &&
                       repository_may_track(view, &repository, relative, path_is_directory(*path));
        view_add_mask(view, outline ? MASK_OUTLINE : MASK_HIDE, *path, NULL);
        *path = relative;
    }
    if (mount.kind == MOUNT_RW && repository.common_dir && hidden.count > 0)
        plan_git_disguise(view, &repository, &hidden);
    if (mount.workspace)
        plan_git_user(view, &repository, &hidden);
    return true;
}

bool view_protect_directory(struct view *view, const char *directory, struct error *error)
{
    return (view->workspace && text_equal(directory, view->workspace)) ||
           protect_directory(view, (struct view_mount){.kind = MOUNT_RO, .source = directory}, true,
                             error);
}

static bool protect_repository(struct view *view, const char *root, struct error *error)
{
    return strings_contain(&view->protected, root) ||
           protect_directory(view, (struct view_mount){.kind = MOUNT_RO, .source = root}, false,
                             error);
}

/* A part of a repository may hold its submodules, or a file that its configuration includes. One
 * that cannot be read whole stops only a run that reaches into its git directory. */
static bool protect_repositories_around(struct view *view, const char *path, struct error *error)
{
    struct arena *arena = view->arena;
    for (const char *at = path; is_project(view, at); at = path_parent(arena, at)) {
        if (at != path && view->workspace && text_equal(at, view->workspace))
            break;
        bool is_git_dir = is_git_directory(arena, at);
        if ((is_git_dir || path_exists(path_join(arena, at, ".git"))) &&
            !protect_repository(view, at, error) && is_git_dir)
            return false;
    }
    return true;
}

static bool overlap(const char *a, const char *b)
{
    return path_below(a, b) || path_below(b, a);
}

/* Whether `path` reaches into the directory that a plain run would have had as its workspace. */
static bool reaches_other_project(const struct view *view, const char *path)
{
    const char *cwd = view->host_cwd;
    return cwd && !(view->workspace && path_below(cwd, view->workspace)) && overlap(cwd, path) &&
           is_project(view, cwd);
}

static bool protect_surroundings(struct view *view, const char *path, struct error *error)
{
    return protect_repositories_around(view, path, error) &&
           (!reaches_other_project(view, path) ||
            protect_repositories_around(view, view->host_cwd, error));
}

/* A writable grant above or below the current directory hides what a plain run would. */
static bool protect_current_project(struct view *view, struct error *error)
{
    bool reached = false;
    for_each (mount, &view->mounts) {
        if (mount->kind != MOUNT_RW || !mount->source || !S_ISDIR(mount->info.st_mode) ||
            view_is_own_path(view, mount->source) || !reaches_other_project(view, mount->source))
            continue;
        if (text_equal(mount->source, view->host_cwd))
            return true;
        reached = true;
    }
    return !reached ||
           protect_directory(view, (struct view_mount){.kind = MOUNT_RW, .source = view->host_cwd},
                             true, error);
}

bool protect_grants(struct view *view, struct error *error)
{
    for_each (mount, &view->mounts)
        view->writes_host |= mount->kind == MOUNT_RW;
    view->guards_host = view->writes_host || view->policy->keep || view->policy->copy_out.count > 0;
    view->hide = patterns_compile(view->arena, &view->policy->hide);
    freeze_policy_files(view);
    for_each (file, &view->secret_files)
        view_add_mask(view, MASK_HIDE, *file, NULL);
    /* By index, because a linked worktree adds a mount. */
    size_t count = view->mounts.count;
    for (size_t i = 0; i < count; i++) {
        struct view_mount mount = view->mounts.items[i];
        if (mount.source && S_ISDIR(mount.info.st_mode) && !view_is_own_path(view, mount.source) &&
            !protect_directory(view, mount, mount.workspace || mount.kind == MOUNT_RW, error))
            return false;
    }
    if (!protect_current_project(view, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct view_mount mount = view->mounts.items[i];
        /* A plain run does not pay for a search above its workspace. */
        if (mount.source && S_ISDIR(mount.info.st_mode) && !view_is_own_path(view, mount.source) &&
            (!mount.workspace || strstr(mount.source, ".git/")) &&
            !protect_surroundings(view, mount.source, error))
            return false;
    }
    if (!view->workspace && (view->policy->toolchains || view->writes_host))
        plan_git_user(view, &(struct repository){0}, &(struct strings){0});
    return true;
}

/* A copy reads the whole tree in any case, so every repository in it can be found. */
static bool protect_repositories_below(struct view *view, int parent, const char *name,
                                       const char *path, int depth, struct error *error)
{
    auto_arena arena = {0};
    auto_dir dir = depth > DEEPEST_COPY ? NULL : dir_open(parent, name);
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        if (text_in_list(entry->d_name, ".git HEAD", ' ') &&
            !protect_repository(view, text_copy(view->arena, path, strlen(path)), error))
            return false;
        if (!text_equal(entry->d_name, ".git") && dir_entry_is_directory(dir, entry) &&
            !protect_repositories_below(view, dirfd(dir), entry->d_name,
                                        path_join(&arena, path, entry->d_name), depth + 1, error))
            return false;
    }
    return true;
}

/* Either end of a copy has the masks that a writable grant of it would. */
static bool protect_copied_place(struct view *view, const char *path, struct error *error)
{
    if (reaches_other_project(view, path) && !text_equal(path, view->host_cwd) &&
        !view_protect_directory(view, view->host_cwd, error))
        return false;
    return !path_is_directory(path) || view_protect_directory(view, path, error);
}

bool view_protect_input(struct view *view, const char *source, bool nested, struct error *error)
{
    vector_push(view->arena, &view->copied, source);
    if (!protect_copied_place(view, source, error) ||
        (nested && path_is_directory(source) &&
         !protect_repositories_below(view, AT_FDCWD, source, source, 0, error)))
        return false;
    return protect_surroundings(view, source, error);
}

bool view_protect_output(struct view *view, const char *destination, bool nested,
                         struct error *error)
{
    /* What was left out of a copy, or rewritten in it, must not be lost when it is copied back. */
    for_each (named, &view->policy->copy_in) {
        struct view_mount input;
        if (!text_equal(*named, "-") && resolve_source(view, *named, &input, &(struct error){0}) &&
            overlap(input.source, destination) &&
            !view_protect_input(view, input.source, nested, error))
            return false;
    }
    /* A directory that is no repository may well hold keys that an earlier run has copied there. */
    struct stat info;
    bool project = lstat(path_join(view->arena, destination, ".git"), &info) == 0 ||
                   reaches_other_project(view, destination);
    return (!project || protect_copied_place(view, destination, error)) &&
           protect_surroundings(view, destination, error);
}

/* An unread configuration may name any directory of its repository for hooks. The link may have
 * been planted by a command, so the advice does not spell out a grant of its target. */
bool view_can_guard_hooks(const struct view *view, const char *written, struct error *error)
{
    for_each (unread, &view->unread_configs) {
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

struct view view_duplicate(const struct view *view)
{
    struct view copy = *view;
    /* Without room to spare, a vector moves before it grows. */
    copy.masks.capacity = copy.protected.capacity = copy.copied.capacity = 0;
    copy.unread_configs.capacity = 0;
    return copy;
}
