/* Mounts one entry of the plan in the way that its kind asks for. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/units.h"
#include "backends/runtime/engine.h"
#include "backends/runtime/mount/calls.h"
#include "backends/runtime/mount/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/xattr.h>

/* The path was resolved and checked when the plan was made. Whoever can write above it may have
 * swapped a component since, so it is opened without following links and must be the same file. */
static int open_source(const struct plan_mount *mount, struct error *error)
{
    struct stat info;
    auto_fd source = fd_open(AT_FDCWD, mount->source, O_PATH, RESOLVE_NO_SYMLINKS);
    if (source < 0 && errno != ELOOP)
        error_set_errno(error, "cannot open it");
    else if (source < 0 || fstat(source, &info) < 0 || !same_file(&info, &mount->info) ||
             (info.st_mode & S_IFMT) != (mount->info.st_mode & S_IFMT))
        error_set(error, "it was replaced while the sandbox was being built");
    else
        return fd_take(&source);
    return -1;
}

const char *rootfs_disk_name(const struct plan *plan, const struct plan_mount *mount,
                             enum mount_kind kind)
{
    return text_format(plan->arena, "%td-%d", mount - plan->mounts.items, kind);
}

/* A new directory on the run's disk. */
static const char *disk_directory(struct staging *staging, const struct plan_mount *mount,
                                  enum mount_kind kind, mode_t mode)
{
    /* Only the plan's mounts need names by which they can be found afterwards. */
    const char *name =
        path_below(mount->target, ENGINE_DIRECTORY)
            ? staging_name(staging, "disk/")
            : path_join(staging->arena, "disk", rootfs_disk_name(staging->plan, mount, kind));
    return staging_make_directory(staging, AT_FDCWD, name, mode) ? name : NULL;
}

static int scratch_tree(struct staging *staging, const struct plan_mount *mount)
{
    bool shared = text_in_list(mount->target, "/tmp /var/tmp /dev/shm", ' ');
    const char *name = disk_directory(staging, mount, MOUNT_SCRATCH, shared ? 01777 : 0755);
    return name ? tree_clone(AT_FDCWD, name) : -1;
}

static int sized_tree(struct staging *staging, const struct plan_mount *mount)
{
    struct rootfs *rootfs = staging->rootfs;
    auto_fd tree = rootfs_create_tmpfs(staging->arena, mount->size);
    if (tree < 0 || !identity_give(staging->identity, tree, "") ||
        !staging_mark_private(staging, tree) || rootfs->sized_count == COUNT_OF(rootfs->sized) ||
        (rootfs->sized[rootfs->sized_count] = fcntl(tree, F_DUPFD_CLOEXEC, 0)) < 0)
        return -1;
    rootfs->sized_count++;
    return fd_take(&tree);
}

static int late_tree(void)
{
    auto_fd tree = tree_create("tmpfs", (const char *[]){"mode", "755", NULL}, MOUNT_HARMLESS);
    return tree >= 0 && mkdirat(tree, path_name(LATE_ROOT), 0755) == 0 &&
                   tree_restrict(tree, MOUNT_READ_ONLY, false) && tree_share(tree)
               ? fd_take(&tree)
               : -1;
}

static mode_t top_mode(const struct plan_mount *mount)
{
    return (mount->info.st_mode & 01777) | S_IRWXU;
}

static void note_workspace(struct staging *staging, const struct plan_mount *mount,
                           const char *layer, enum mount_kind kind)
{
    if (mount->workspace) {
        staging->rootfs->workspace_kind = kind;
        staging->rootfs->workspace_layer = open(layer, O_PATH | O_CLOEXEC);
    }
}

int overlay_create(const struct staging *staging, const char *lower, const char *upper,
                   const char *work)
{
    /* Whatever the kernel's defaults, the upper layer holds whole files under their own names. */
    const char *const as_user[] = {"lowerdir", lower,       "upperdir", upper, "workdir",
                                   work,       "userxattr", NULL,       NULL};
    const char *const as_root[] = {"lowerdir", lower,          "upperdir", upper,      "workdir",
                                   work,       "redirect_dir", "nofollow", "metacopy", "off",
                                   "index",    "off",          NULL};
    return tree_create("overlay", staging->identity->role == BUILD_AS_ROOT ? as_root : as_user,
                       MOUNT_HARMLESS);
}

/* Only root may mark a directory as replaced, unless tmpfs has user xattrs, as from Linux 6.6. An
 * overlay without them cannot remove a directory of the project. */
static bool overlay_lacks_xattrs(const struct staging *staging)
{
    return staging->identity->role != BUILD_AS_ROOT &&
           getxattr("disk", "user.overlay.opaque", NULL, 0) < 0 && errno == EOPNOTSUPP;
}

/* `*stacked` is set if it has the kept changes among its layers. */
static int overlay_tree(struct staging *staging, const struct plan_mount *mount, int source,
                        bool *stacked)
{
    bool lame = (mount->workspace || mount->git_dir) && overlay_lacks_xattrs(staging);
    if (host_mount_below(staging->host, mount->source) ||
        (mount->workspace && lame && copy_is_quick(staging, source)))
        return -1;
    const char *lower = overlay_lower(staging, source, &mount->info);
    const char *upper = lower ? disk_directory(staging, mount, MOUNT_COW, top_mode(mount)) : NULL;
    const char *work = staging_name(staging, "disk/");
    if (!upper || mkdir(work, 0700) < 0)
        return -1;
    auto_fd tree = lame ? -1 : layers_create_overlay(staging, mount, lower, upper, work);
    if (!(*stacked = tree >= 0))
        tree = overlay_create(staging, lower, upper, work);
    if (tree < 0 || !staging_mark_private(staging, tree))
        return -1;
    note_workspace(staging, mount, upper, MOUNT_COW);
    staging_report_overlay(staging, mount->source, upper);
    return fd_take(&tree);
}

static int copied_tree(struct staging *staging, const struct plan_mount *mount, int source,
                       struct error *error)
{
    const char *copy = disk_directory(staging, mount, MOUNT_COPY, top_mode(mount));
    if (copy && !copy_tree(staging, mount, source, copy, error))
        return -1;
    int tree = copy ? tree_clone(AT_FDCWD, copy) : -1;
    if (tree < 0)
        error_set_errno(error, "cannot copy it");
    else if (mount->kind != MOUNT_RO)
        note_workspace(staging, mount, copy, MOUNT_COPY);
    return tree;
}

static int private_tree(struct staging *staging, const struct plan_mount *mount, int source,
                        struct error *error)
{
    bool stacked = false;
    auto_fd tree = mount->kind == MOUNT_COW ? overlay_tree(staging, mount, source, &stacked) : -1;
    if (tree >= 0 && stacked)
        return fd_take(&tree);
    if (tree < 0)
        tree = copied_tree(staging, mount, source, error);
    return tree >= 0 && layers_replay(staging, mount, tree, error) ? fd_take(&tree) : -1;
}

static int host_tree(struct staging *staging, const struct plan_mount *mount, int source,
                     struct error *error)
{
    bool root = identity_is_root(staging->identity);
    auto_fd tree =
        root ? staging_clone_as_owner(staging, source, &mount->info) : tree_clone(source, "");
    if (tree < 0 && root && mount->kind == MOUNT_SOCKET && (mount->info.st_mode & S_IWOTH))
        tree = tree_clone(source, "");
    if (tree < 0 && root) {
        error_set_errno(
            error, "root cannot map its owner into the sandbox, which takes CAP_SYS_ADMIN and a "
                   "file system with idmapped mounts");
        error_advise(error, "run bx as the user who owns it, or move it to ext4, XFS or btrfs");
        return -1;
    }
    unsigned attributes = mount->kind == MOUNT_SOCKET ? MOUNT_READ_ONLY : MOUNT_HARMLESS;
    if (tree < 0 || !tree_restrict(tree, attributes, true)) {
        error_set_errno(error, "cannot bind it");
        return -1;
    }
    return fd_take(&tree);
}

static int writable_tree(struct staging *staging, const struct plan_mount *mount, int source,
                         struct error *error)
{
    int tree = -1;
    switch (mount->kind) {
    case MOUNT_RW:
    case MOUNT_SOCKET:
        return host_tree(staging, mount, source, error);
    case MOUNT_COW:
    case MOUNT_COPY:
        return private_tree(staging, mount, source, error);
    case MOUNT_SCRATCH:
        tree = scratch_tree(staging, mount);
        break;
    case MOUNT_TMPFS:
        tree = sized_tree(staging, mount);
        break;
    case MOUNT_LATE:
        tree = late_tree();
        break;
    case MOUNT_GUEST_ROOT:
        tree = fd_take(&staging->guest_root);
        break;
    case MOUNT_ALIAS:
        tree = tree_clone(staging->root, &WORK_DIRECTORY[1]);
        break;
    case MOUNT_RO:
    case MOUNT_SYSTEM:
    case MOUNT_ENGINE_SYSTEM:
        errno = EINVAL;
        break;
    }
    if (tree < 0)
        error_set_errno(error, "cannot make it");
    return tree;
}

/* If no overlay can be mounted, or root cannot idmap a private directory, it is copied. A copy lets
 * no socket or FIFO through either. */
static int read_only_tree(struct staging *staging, const struct plan_mount *mount, int source,
                          int point, struct error *error)
{
    bool directory = S_ISDIR(mount->info.st_mode);
    bool needs_idmap = identity_is_root(staging->identity) && mount->as_owner && directory &&
                       (mount->info.st_mode & 0005) != 0005;
    auto_fd probe = needs_idmap ? staging_clone_as_owner(staging, source, &mount->info) : -1;
    auto_fd tree =
        needs_idmap && probe < 0 ? -1 : mount_ro_overlay(staging, mount, source, point, error);
    if (tree >= 0 || !directory || !mount->as_owner)
        return fd_take(&tree);
    if ((tree = copied_tree(staging, mount, source, error)) < 0)
        return -1;
    if (!tree_restrict(tree, MOUNT_READ_ONLY, false) || !tree_attach(tree, point, "")) {
        error_set_errno(error, "cannot mount its copy");
        return -1;
    }
    return fd_take(&tree);
}

int mount_grant(struct staging *staging, const struct plan_mount *mount, struct error *error)
{
    auto_fd source = mount->source ? open_source(mount, error) : -1;
    if (mount->source && source < 0)
        return -1;
    bool directory = !mount->source || S_ISDIR(mount->info.st_mode);
    auto_fd point = staging_mount_point(staging, mount->target, directory, error);
    struct stat covered;
    if (point < 0)
        return -1;
    if (fstat(point, &covered) == 0 && S_ISDIR(covered.st_mode) != directory) {
        error_set(error, "%s is %s a directory", mount->target, directory ? "not" : "already");
        return -1;
    }
    if (mount->kind == MOUNT_RO)
        return read_only_tree(staging, mount, source, point, error);
    auto_fd tree = writable_tree(staging, mount, source, error);
    if (tree >= 0 && !tree_attach(tree, point, "")) {
        error_set_errno(error, "cannot attach it");
        return -1;
    }
    return fd_take(&tree);
}
