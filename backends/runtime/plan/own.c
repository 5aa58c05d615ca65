/* Keeps bx's own files from the command: its profiles and caches, the result, and the output. */
#include "backends/base/fd.h"
#include "backends/base/links.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/internal.h"

#include <fcntl.h>
#include <unistd.h>

enum { LARGEST_SNAPSHOT = 1 << 20 };

/* A later run may come without this one's XDG variables, so the usual places count too. */
static struct strings own_names(struct arena *arena)
{
    struct strings names = {0};
    vector_push(arena, &names, "/etc/bx");
    for (int which = 0; which < USER_DIRS; which++) {
        const char *const both[] = {path_in_user_directory(arena, which, "bx"),
                                    path_in_usual_directory(arena, which, "bx")};
        for_each_in (name, both)
            if (*name && !strings_contain(&names, *name))
                vector_push(arena, &names, *name);
    }
    return names;
}

void find_own_directories(struct plan *plan)
{
    plan->missing_own_directories = own_names(plan->arena);
    find_new_own_directories(plan);
}

void find_new_own_directories(struct plan *plan)
{
    struct strings missing = {0};
    for_each (name, &plan->missing_own_directories) {
        const char *real = path_exists(*name) ? path_real(plan->arena, *name) : NULL;
        if (real)
            vector_push(plan->arena, &plan->own_directories, real);
        else
            vector_push(plan->arena, &missing, *name);
    }
    plan->missing_own_directories = missing;
}

static bool freeze_link(void *plan, const char *link)
{
    plan_add_mask(plan, MASK_FREEZE, link, NULL);
    return true;
}

/* Returns where `path` leads, or would if it existed, and freezes each link on the way: replacing
 * one would put a directory of the command's in the place of bx's. */
static const char *freeze_links(struct plan *plan, const char *path)
{
    struct link_walk walk = {plan->arena, freeze_link, plan, .allow_missing = true};
    return links_resolve(&walk, plan->host_cwd ? plan->host_cwd : "/", path);
}

/* Finds where each directory is now, or would be if it existed. */
static struct strings locate_own_directories(struct plan *plan)
{
    struct strings names = own_names(plan->arena);
    for_each (name, &names) {
        *name = freeze_links(plan, *name);
        if (!strings_contain(&plan->own_directories, *name))
            vector_push(plan->arena, &plan->own_directories, *name);
    }
    return names;
}

/* A workspace that is a project is passed over, so that a plain run does not pay for the search. */
static bool may_show_own_directory(const struct plan *plan, const struct plan_mount *mount)
{
    return mount_follows_host(mount) && !mount->git_dir &&
           !(mount->workspace && is_project(plan, mount->source));
}

/* After `sudo -E`, root must not leave its own directories in the user's home. */
static bool is_in_users_directory(struct arena *arena, const char *path)
{
    struct stat info;
    while (lstat(path, &info) < 0)
        if (text_equal(path = path_parent(arena, path), "/"))
            return false;
    return info.st_uid == geteuid() && !path_below(path, "/etc");
}

/* A live sandbox's grant that the host has moved away must not be made anew. */
static bool holds(const struct plan_mount *mount, const char *path)
{
    struct stat info;
    return mount->source && path_below(path, mount->source) && lstat(mount->source, &info) == 0 &&
           same_file(&info, &mount->info);
}

/* Only what exists can be covered, and the command must not be the one to make it. */
static void make_if_writable(const struct plan *plan, const char *real)
{
    for_each (mount, &plan->mounts)
        if (mount->kind == MOUNT_RW && holds(mount, real))
            path_make_private(plan->arena, real);
}

/* Otherwise the command could read what another bx puts there later, such as a signing key. */
static void make_if_readable(const struct plan *plan, const char *real)
{
    for_each (mount, &plan->mounts)
        if (may_show_own_directory(plan, mount) && holds(mount, real) &&
            is_in_users_directory(plan->arena, real))
            path_make_private(plan->arena, real);
}

static void make_reachable_directories(struct plan *plan)
{
    bool searches = plan->guards_host;
    for_each (mount, &plan->mounts)
        searches = searches || may_show_own_directory(plan, mount);
    const struct strings places = searches ? locate_own_directories(plan) : (struct strings){0};
    for_each (real, &places) {
        make_if_writable(plan, *real);
        make_if_readable(plan, *real);
    }
}

void renew_own_masks(struct plan *plan)
{
    const struct strings places = locate_own_directories(plan);
    for_each (real, &places) {
        plan_add_mask(plan, MASK_HIDE, *real, NULL);
        /* The plan of a ceiling or a token has no backend, and its mounts are never made. */
        if (plan->backend)
            make_if_writable(plan, *real);
    }
}

/* Writing to a pipe, `grep -r x . >out` cannot see that it is reading its own output, and would
 * never end. So the file stays inside as it was at the start. */
static void mask_output_file(struct plan *plan, int stream)
{
    struct stat info;
    if (fstat(stream, &info) < 0 || !S_ISREG(info.st_mode))
        return;
    const char *path = path_link_target(plan->arena, AT_FDCWD, fd_name(stream).path);
    const char *content = path && plan_locate(plan, path) && !plan_stand_in(plan, "/", path)
                              ? plan_read_file(plan, NULL, path, LARGEST_SNAPSHOT)
                              : NULL;
    if (content && (off_t)strlen(content) >= info.st_size)
        plan_add_mask(plan, MASK_REPLACE, path, content);
}

void freeze_policy_files(struct plan *plan)
{
    for_each (file, &plan->policy->files)
        plan_add_mask(plan, MASK_FREEZE, freeze_links(plan, *file), NULL);
}

void mask_own_files(struct plan *plan, bool streams_output)
{
    make_reachable_directories(plan);
    for_each (own, &plan->own_directories)
        plan_add_mask(plan, MASK_HIDE, *own, NULL);
    for (int stream = STDOUT_FILENO; streams_output && stream <= STDERR_FILENO; stream++)
        mask_output_file(plan, stream);
    if (plan->result_file)
        plan_add_mask(plan, MASK_FREEZE, plan->result_file, NULL);
}
