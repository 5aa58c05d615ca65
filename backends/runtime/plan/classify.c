/* Decides what is guarded: what a tool would later run on the host without being asked to, and what
 * is hidden. Names are compared as a case-blind file system would. */
#include "backends/api/classify.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/internal.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

/* What a git directory holds that is only data. */
#define GIT_DATA                                                                                   \
    "objects refs logs reftable index head orig_head fetch_head merge_head merge_msg merge_mode "  \
    "auto_merge commit_editmsg packed-refs shallow description"
/* What makes a submodule's or a worktree's part of it more than that. */
#define GIT_CONTROL "hooks config config.worktree commondir gitdir info rebase-merge sequencer"

static int open_on_host(const struct tree_reader *reader, const char *host_path)
{
    (void)reader;
    return fd_open_regular(host_path);
}

const struct tree_reader host_tree = {open_on_host};

static struct strings lower_case_names(struct arena *arena, const char *path)
{
    char *lower = text_copy(arena, path, strlen(path));
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return text_split(arena, lower, "/");
}

bool path_is_in_git_directory(const char *relative)
{
    auto_arena arena = {0};
    struct strings names = lower_case_names(&arena, relative);
    return strings_contain(&names, ".git");
}

/* `git gc` writes this list of references, for clients that fetch over plain HTTP. */
static bool is_list_of_references(const char *const *names)
{
    return text_equal(names[0], "info") && names[1] && text_equal(names[1], "refs") && !names[2];
}

/* `names` follow ".git", and end with a NULL. */
static bool is_git_data(const char *const *names)
{
    if (!names[0])
        return false;
    if (text_in_list(names[0], "modules worktrees", ' ')) {
        for (; *names && !is_list_of_references(names); names++)
            if (text_in_list(*names, GIT_CONTROL, ' '))
                return false;
        return true;
    }
    if (text_equal(names[0], "objects") && names[1] && text_equal(names[1], "info"))
        return !names[2] || !strstr(names[2], "alternates");
    if (names[1] && !names[2] &&
        (text_equal(names[0], "hooks")
             ? text_ends_with(names[1], ".sample")
             : text_equal(names[0], "info") && text_equal(names[1], "exclude")))
        return true;
    return is_list_of_references(names) || text_in_list(names[0], GIT_DATA, ' ');
}

bool path_runs_code(const char *relative)
{
    auto_arena arena = {0};
    struct strings names = lower_case_names(&arena, relative);
    for_each (name, &names) {
        if (text_equal(*name, ".git"))
            return !is_git_data(name + 1);
        if (text_in_list(*name, RUN_BY_TOOLS, ' ') ||
            (text_equal(*name, ".cargo") && (!name[1] || text_after(name[1], "config"))))
            return true;
    }
    return false;
}

/* Tries each way to spell the name, one bit for the case of each letter. */
static bool has_head(const struct tree_reader *tree, struct arena *arena, const char *directory)
{
    for (unsigned lower = 0; lower < 1U << strlen("HEAD"); lower++) {
        char name[] = "HEAD";
        struct stat info;
        for (unsigned i = 0; name[i]; i++)
            if (lower & (1U << i))
                name[i] = (char)tolower((unsigned char)name[i]);
        const char *head = path_join(arena, directory, name);
        errno = ENOENT;
        auto_fd file = tree->open(tree, head);
        if (file >= 0 || errno == EACCES ||
            (lstat(head, &info) == 0 && !(lower && S_ISDIR(info.st_mode))))
            return true;
    }
    return false;
}

/* Any directory with a HEAD is a repository to git, which then reads the configuration there. A
 * HEAD may be a link, which no reader shows: a new one is guarded itself. */
static bool configures_bare_repository(const struct tree_reader *tree, const char *host_path,
                                       mode_t new_mode)
{
    auto_arena arena = {0};
    const char *name = path_name(host_path);
    if (S_ISLNK(new_mode) && strcasecmp(name, "HEAD") == 0)
        return true;
    return (strcasecmp(name, "config") == 0 || strcasecmp(name, "commondir") == 0) &&
           has_head(tree, &arena, path_parent(&arena, host_path));
}

/* Anything but a directory also takes the place of whatever is masked below it. A frozen place that
 * holds `chosen` is passed over. */
static enum path_guard guard_by_masks(const struct plan *plan, const char *host_path,
                                      bool directory, const char *chosen)
{
    for_each (mask, &plan->masks) {
        const char *inside = path_below(host_path, mask->path);
        if (!inside && (directory || !path_below(mask->path, host_path)))
            continue;
        if (mask->kind != MASK_FREEZE)
            return PATH_HIDDEN;
        bool sample = inside && text_ends_with(inside, ".sample") &&
                      text_equal(path_name(mask->path), "hooks");
        if (!sample && !(chosen && path_below(chosen, mask->path)))
            return PATH_RUNS_CODE;
    }
    return PATH_UNGUARDED;
}

/* The part of a path whose names count. */
static const char *name_in_project(const struct plan *plan, struct arena *arena,
                                   const char *host_path)
{
    const char *in_workspace = plan->workspace ? path_below(host_path, plan->workspace) : NULL;
    const char *in_git_dir = plan->git_dir ? path_below(host_path, plan->git_dir) : NULL;
    return in_workspace ? in_workspace
           : in_git_dir ? path_join(arena, ".git", in_git_dir)
                        : host_path;
}

/* `chosen` is a guarded directory above `host_path` that the user has named, or NULL. */
static enum path_guard guard_of(const struct plan *plan, const struct tree_reader *tree,
                                const char *host_path, mode_t mode, const char *chosen)
{
    auto_arena arena = {0};
    const char *name =
        chosen ? path_below(host_path, chosen) : name_in_project(plan, &arena, host_path);
    if (plan_is_own_path(plan, host_path) || path_runs_code(name) ||
        (S_ISLNK(mode) && path_is_in_git_directory(name)) ||
        configures_bare_repository(tree, host_path, mode))
        return PATH_RUNS_CODE;
    enum path_guard guard = guard_by_masks(plan, host_path, S_ISDIR(mode), chosen);
    const char *in_workspace = plan->workspace ? path_below(host_path, plan->workspace) : NULL;
    if (!guard && in_workspace && patterns_hide(plan->hide, tree, plan->workspace, in_workspace))
        return PATH_HIDDEN;
    return guard;
}

enum path_guard plan_guard_of_change(const struct plan *plan, const struct tree_reader *tree,
                                     const char *host_path, mode_t old_mode, mode_t new_mode)
{
    /* A new directory does nothing. What is put in it is judged by itself. */
    return !old_mode && S_ISDIR(new_mode) ? PATH_UNGUARDED
                                          : guard_of(plan, tree, host_path, new_mode, NULL);
}

enum path_guard plan_guard_of_copy(const struct plan *plan, const struct tree_reader *tree,
                                   const char *destination, const char *host_path, mode_t mode)
{
    auto_arena arena = {0};
    /* A copy makes directories, and never replaces or changes one. */
    if (S_ISDIR(mode))
        return plan_is_own_path(plan, host_path) ? PATH_RUNS_CODE : PATH_UNGUARDED;
    bool chosen = path_runs_code(name_in_project(plan, &arena, destination));
    return guard_of(plan, tree, host_path, mode, chosen ? destination : NULL);
}

const struct plan_mask *plan_stand_in(const struct plan *plan, const char *top,
                                      const char *host_path)
{
    const struct plan_mask *found = NULL;
    for_each (mask, &plan->masks)
        if (mask->kind > (found ? found->kind : MASK_FREEZE) && path_below(host_path, mask->path) &&
            path_below(mask->path, top))
            found = mask;
    return found;
}

bool plan_lets_in(const struct plan *plan, const char *source, const char *host_path,
                  const char **content)
{
    const char *relative = path_below(host_path, source);
    *content = NULL;
    for_each (mask, &plan->masks) {
        if (mask->kind == MASK_FREEZE || !text_equal(mask->path, host_path))
            continue;
        /* To name a hidden file is to ask for it, as it is with a mount. */
        if (mask->kind != MASK_REPLACE && *relative)
            return false;
        *content = *content ? *content : mask->content;
    }
    return !plan_is_own_path(plan, host_path) && !is_kernel_path(host_path) &&
           !patterns_hide_on_host(plan->hide, source, relative);
}
