/* The questions that may be asked of a plan. */
#include "backends/api/plan.h"

#include "backends/base/path.h"

const char *plan_locate(const struct plan *plan, const char *host_path)
{
    const char *found = NULL;
    for_each (mount, &plan->mounts) {
        const char *inside = mount->source && mount->kind != MOUNT_ENGINE_SYSTEM
                                 ? path_below(host_path, mount->source)
                                 : NULL;
        if (inside && !found)
            found = path_join(plan->arena, mount->target, inside);
    }
    return found;
}

const struct plan_mount *plan_mount_at(const struct plan *plan, struct arena *arena,
                                       const char *inside, const char **host_path)
{
    const struct plan_mount *top = NULL;
    for_each (mount, &plan->mounts)
        if (mount->kind != MOUNT_ENGINE_SYSTEM && path_below(inside, mount->target))
            top = mount;
    const char *below = top ? path_below(inside, top->target) : NULL;
    if (top && top->kind == MOUNT_ALIAS)
        return plan_mount_at(plan, arena, path_join(arena, WORK_DIRECTORY, below), host_path);
    *host_path = top && top->source ? path_join(arena, top->source, below) : NULL;
    return top;
}

struct strings plan_writable_places(const struct plan *plan)
{
    struct strings places = {0};
    for_each (mount, &plan->mounts) {
        bool covered =
            mount_is_system(mount) || mount->kind == MOUNT_RO || mount->kind == MOUNT_SOCKET;
        for_each (above, &places)
            covered |= path_below(mount->target, *above) != NULL;
        if (!covered)
            vector_push(plan->arena, &places, mount->target);
    }
    return places;
}

struct strings plan_runnable_places(const struct plan *plan)
{
    struct strings writable = plan_writable_places(plan);
    struct strings places = {0};
    for_each (mount, &plan->mounts) {
        bool within = false;
        for_each (place, &writable)
            within |= path_below(mount->target, *place) != NULL;
        for_each (other, &plan->mounts)
            within &= other <= mount || other->kind == MOUNT_RO ||
                      !path_below(other->target, mount->target);
        if (plan->restricts_programs && within && mount->kind == MOUNT_RO && !mount->workspace)
            vector_push(plan->arena, &places, mount->target);
    }
    for_each (file, &plan->runnable)
        vector_push(plan->arena, &places, *file);
    return places;
}

bool plan_is_own_path(const struct plan *plan, const char *host_path)
{
    for_each (own, &plan->own_directories)
        if (path_below(host_path, *own))
            return true;
    return false;
}

bool is_system_path(const char *path)
{
    static const char *const directories[] = {SYSTEM_DIRECTORIES};
    for_each_in (directory, directories)
        if (path_below(path, *directory))
            return true;
    return path_below(path, "/etc") != NULL;
}

bool is_kernel_path(const char *path)
{
    return path_below(path, "/proc") || path_below(path, "/sys") ||
           (path_below(path, "/dev") && !path_below(path, "/dev/shm"));
}

bool is_project(const struct plan *plan, const char *directory)
{
    static const char *const shared =
        "/ /tmp /var /var/tmp /var/lib /var/cache /dev/shm /run /opt "
        "/srv /mnt /media /home /root /nix /snap /usr/src /usr/local/src";
    static const char *const system_trees[] = {"/boot", "/var/log", "/var/spool", "/run/user"};
    static const char *const secret_trees[] = {".ssh", ".aws", ".gnupg", ".kube", ".docker"};

    if (text_in_list(directory, shared, ' ') || is_kernel_path(directory))
        return false;
    if (is_system_path(directory) && !path_below(directory, "/usr/src") &&
        !path_below(directory, "/usr/local/src"))
        return false;
    for_each_in (tree, system_trees)
        if (path_below(directory, *tree))
            return false;
    const char *home = plan->real_home;
    if (!home)
        return true;
    const char *in_home = path_below(directory, home);
    if (!in_home)
        return !path_below(home, directory);
    for_each_in (tree, secret_trees)
        if (path_below(in_home, *tree))
            return false;
    return *in_home &&
           !text_in_list(in_home, ".config .cache .local .local/share .local/state", ' ');
}

/* The search stops below the home directory, where a repository of dotfiles would make the whole
 * home directory the workspace. */
const char *plan_repository_root(const struct plan *plan)
{
    for (const char *at = plan->host_cwd; at && is_project(plan, at);
         at = path_parent(plan->arena, at))
        if (path_exists(path_join(plan->arena, at, ".git")))
            return at;
    return NULL;
}
