/* Under tool rules, leaves only the listed programs in the directories where programs are kept, and
 * takes execution away from the places that the command can write. bx-security(7) says what is
 * left. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/engine.h"
#include "backends/runtime/mount/calls.h"
#include "backends/runtime/mount/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/openat2.h>
#include <unistd.h>

#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/usr/games"

enum { MOST_HOPS = 16 };

struct allowlist {
    struct staging *staging;
    int root;
    struct strings directories; /* real paths inside */
    struct strings kept;        /* the files and links that one list leads to */
};

static int open_inside(const struct allowlist *allowlist, const char *path, int flags)
{
    return fd_open(allowlist->root, path, flags, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

static const char *real_inside(const struct allowlist *allowlist, const char *directory)
{
    struct arena *arena = allowlist->staging->arena;
    auto_fd opened = open_inside(allowlist, directory, O_PATH | O_DIRECTORY);
    const char *root = path_link_target(arena, AT_FDCWD, fd_name(allowlist->root).path);
    const char *real = opened < 0 ? NULL : path_link_target(arena, AT_FDCWD, fd_name(opened).path);
    const char *inside = real && root ? path_below(real, root) : NULL;
    return inside ? path_join(arena, "/", inside) : NULL;
}

static bool is_writable(const struct allowlist *allowlist, const char *path)
{
    bool writable = false;
    for_each (mount, &allowlist->staging->plan->mounts)
        if (path_below(path, mount->target))
            writable = !mount_is_system(mount) && mount->kind != MOUNT_RO;
    return writable;
}

static void keep_name(struct allowlist *allowlist, const char *pattern, int hops);

/* Keeps a program, the links on the way to it, and the interpreter that its first line names. */
static void keep_path(struct allowlist *allowlist, const char *path, int hops)
{
    struct arena *arena = allowlist->staging->arena;
    const char *parent = hops < MOST_HOPS ? real_inside(allowlist, path_parent(arena, path)) : NULL;
    char start[256] = "";
    if (!parent ||
        strings_contain(&allowlist->kept, path = path_join(arena, parent, path_name(path))))
        return;
    vector_push(arena, &allowlist->kept, path);
    auto_fd directory = open_inside(allowlist, parent, O_PATH);
    const char *link = path_link_target(arena, directory, path_name(path));
    if (link) {
        keep_path(allowlist, path_join(arena, parent, link), hops + 1);
        return;
    }
    /* The command could choose the interpreter of a script that it can write. */
    auto_fd file = is_writable(allowlist, path) && allowlist->staging->plan->writes_host
                       ? -1
                       : fd_open_beneath(directory, path_name(path), O_RDONLY | O_NONBLOCK);
    if (file < 0 || read(file, start, sizeof start - 1) < 2 || !text_after(start, "#!"))
        return;
    struct strings words =
        text_split(arena, text_copy(arena, start + 2, strcspn(start + 2, "\n")), " \t");
    if (words.count > 0 && *words.items[0] == '/')
        keep_path(allowlist, words.items[0], hops + 1);
    if (words.count > 1 && text_equal(path_name(words.items[0]), "env"))
        keep_name(allowlist, words.items[1 + (words.count > 2 && *words.items[1] == '-')],
                  hops + 1);
}

static void keep_matches(struct allowlist *allowlist, const char *directory, const char *pattern,
                         int hops)
{
    auto_fd opened =
        strpbrk(pattern, "*?[") ? open_inside(allowlist, directory, O_PATH | O_DIRECTORY) : -1;
    auto_dir dir = opened < 0 ? NULL : dir_open(opened, ".");
    if (opened < 0)
        keep_path(allowlist, path_join(allowlist->staging->arena, directory, pattern), hops);
    for (const struct dirent *entry; dir && (entry = dir_next(dir));)
        if (fnmatch(pattern, entry->d_name, 0) == 0)
            keep_path(allowlist, path_join(allowlist->staging->arena, directory, entry->d_name),
                      hops);
}

static void keep_name(struct allowlist *allowlist, const char *pattern, int hops)
{
    for_each (directory, &allowlist->directories)
        keep_matches(allowlist, *directory, pattern, hops);
}

static struct strings kept_by(struct allowlist *allowlist, const struct strings *programs)
{
    const struct plan *plan = allowlist->staging->plan;
    allowlist->kept = (struct strings){0};
    for_each (program, programs) {
        const char *path = path_join(plan->arena, plan->cwd, *program);
        if (strchr(*program, '/'))
            keep_matches(allowlist, path_parent(plan->arena, path), path_name(path), 0);
        else
            keep_name(allowlist, *program, 0);
    }
    return allowlist->kept;
}

static bool bind_back(int original, int copy, const char *name)
{
    auto_arena arena = {0};
    auto_fd file = fd_open_beneath(original, name, O_PATH | O_NOFOLLOW);
    const char *link = file < 0 ? NULL : path_link_target(&arena, file, "");
    struct stat info;
    if (file < 0 || link)
        return file < 0 || symlinkat(link, copy, name) == 0;
    auto_fd tree = fstat(file, &info) < 0 ? -1 : tree_clone(file, "");
    return tree >= 0 &&
           (S_ISDIR(info.st_mode) ? mkdirat(copy, name, 0) : mknodat(copy, name, S_IFREG, 0)) ==
               0 &&
           tree_attach(tree, copy, name);
}

static bool hide_unlisted(struct allowlist *allowlist, const char *directory)
{
    struct staging *staging = allowlist->staging;
    const char *name = staging_name(staging, "");
    auto_fd point = strings_contain(&allowlist->kept, directory)
                        ? -1
                        : open_inside(allowlist, directory, O_PATH | O_DIRECTORY);
    if (point < 0)
        return true;
    auto_fd copy = mkdir(name, 0755) < 0 ? -1 : tree_clone(AT_FDCWD, name);
    if (copy < 0 || !tree_attach(copy, point, ""))
        return false;
    for_each (path, &allowlist->kept)
        if (text_equal(path_parent(staging->arena, *path), directory) &&
            !bind_back(point, copy, path_name(*path)))
            return false;
    return tree_restrict(copy, MOUNT_READ_ONLY, false);
}

/* A listed program in a writable place gets a mount of its own, on which it can run. */
static bool forbid_execution(struct allowlist *allowlist)
{
    struct strings places = plan_writable_places(allowlist->staging->plan);
    for_each (place, &places) {
        auto_fd top =
            path_below(*place, ENGINE_DIRECTORY) ? -1 : open_inside(allowlist, *place, O_PATH);
        if (top >= 0 && !tree_restrict(top, MOUNT_ATTR_NOEXEC, true))
            return false;
    }
    /* A read-only mount within a writable one, such as a toolchain in the home directory, stays
     * executable for the sake of its libraries. */
    for_each (mount, &allowlist->staging->plan->mounts) {
        auto_fd top = mount->kind == MOUNT_RO && mount->source && !mount->workspace &&
                              !path_below(mount->target, ENGINE_DIRECTORY)
                          ? open_inside(allowlist, mount->target, O_PATH)
                          : -1;
        if (top >= 0)
            tree_allow_execution(top);
    }
    for_each (path, &allowlist->staging->plan->runnable) {
        auto_fd file = fd_open_beneath(allowlist->root, *path + 1, O_PATH);
        if (file < 0)
            continue;
        auto_fd tree = tree_clone(file, "");
        if (tree < 0 || !tree_allow_execution(tree) ||
            !tree_restrict(tree, MOUNT_READ_ONLY, false) || !tree_attach(tree, file, ""))
            return false;
    }
    return true;
}

bool restrict_programs(struct staging *staging, int root, struct error *error)
{
    const struct plan *plan = staging->plan;
    struct allowlist allowlist = {.staging = staging, .root = root};
    struct strings named = text_split(
        staging->arena, text_format(staging->arena, "%s:" USUAL_PATH, plan->search_path), ":");
    for_each (directory, &named) {
        const char *real = **directory == '/' ? real_inside(&allowlist, *directory) : NULL;
        if (real && !text_in_list(real, "/ /usr /etc", ' ') &&
            !strings_contain(&allowlist.directories, real))
            vector_push(staging->arena, &allowlist.directories, real);
    }
    /* A program is kept only if every list has it: a ceiling's, a token's and the profile's. */
    struct strings common = {0};
    for_each (programs, &plan->policy->program_lists) {
        struct strings kept = kept_by(&allowlist, programs);
        struct strings both = {0};
        for_each (path, &kept)
            if (programs == plan->policy->program_lists.items || strings_contain(&common, *path))
                vector_push(staging->arena, &both, *path);
        common = both;
    }
    allowlist.kept = common;
    bool restricted = forbid_execution(&allowlist);
    for_each (directory, &allowlist.directories)
        restricted = restricted &&
                     (is_writable(&allowlist, *directory) || hide_unlisted(&allowlist, *directory));
    return restricted ||
           fail_errno(error, "cannot hold the sandbox to the programs of its tool rules");
}
