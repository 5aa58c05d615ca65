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

/* Only what exists can be covered, and the command must not be the one to make it. */
static void guard_against_writes(struct plan *plan)
{
    struct strings names = own_names(plan->arena);
    for_each (name, &names) {
        const char *real = freeze_links(plan, *name);
        for_each (mount, &plan->mounts)
            if (mount->kind == MOUNT_RW && path_below(real, mount->source))
                path_make_private(plan->arena, real);
        if (!strings_contain(&plan->own_directories, real))
            vector_push(plan->arena, &plan->own_directories, real);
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
    if (plan->guards_host)
        guard_against_writes(plan);
    for_each (own, &plan->own_directories)
        plan_add_mask(plan, MASK_HIDE, *own, NULL);
    for (int stream = STDOUT_FILENO; streams_output && stream <= STDERR_FILENO; stream++)
        mask_output_file(plan, stream);
    if (plan->result_file)
        plan_add_mask(plan, MASK_FREEZE, plan->result_file, NULL);
}
