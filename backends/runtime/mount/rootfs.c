/* Builds the root in this order: the staging directory, the system's directories, /dev, the grants,
 * and /proc. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/units.h"
#include "backends/runtime/advice.h"
#include "backends/runtime/engine.h"
#include "backends/runtime/mount/calls.h"
#include "backends/runtime/mount/staging.h"
#include "backends/runtime/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* The staging tmpfs covers a directory that always exists and that no grant can come from. */
#define STAGING "/proc/fs"

int rootfs_create_tmpfs(struct arena *arena, uint64_t size)
{
    /* For tmpfs, as for the policy, zero means no limit. A few inodes go to bx's own directories.
     */
    uint64_t inodes = size == NO_LIMIT ? 0 : size / (4 * KIB) + 64;
    const char *const options[] = {
        "size", units_count(arena, size), "nr_inodes", units_count(arena, inodes), "mode", "755",
        NULL};
    return tree_create("tmpfs", options, MOUNT_HARMLESS);
}

static bool open_staging(struct staging *staging, struct error *error)
{
    if (!mount_path(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        !mount_path("bx", STAGING, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755")) {
        error_set_errno(error, "cannot mount in the sandbox's namespace");
        return advice_namespaces(error);
    }
    int *disk = &staging->rootfs->disk;
    if (chdir(STAGING) < 0 || mkdir("root", 0755) < 0 || mkdir("disk", 0755) < 0 ||
        mkdir("empty", 0755) < 0 || !mount_path("root", "root", NULL, MS_BIND, NULL) ||
        (staging->root = open("root", O_PATH | O_CLOEXEC)) < 0 ||
        (*disk = rootfs_create_tmpfs(staging->arena, staging->plan->policy->disk_bytes)) < 0 ||
        !tree_attach(*disk, AT_FDCWD, "disk") || !staging_mark_private(staging, staging->root) ||
        !staging_mark_private(staging, *disk))
        return fail_errno(error, "cannot make the sandbox's disk");
    return true;
}

/* Creates a directory, a link, or a file with `content`, and the directories above it. These paths
 * are bx's own, and nothing of a project's is mounted yet. */
static bool create(struct staging *staging, const char *path, const struct plan_file *file)
{
    for (bool retried = false;; retried = true) {
        if (!file) {
            if (mkdir(path, 0755) == 0)
                return true;
        } else if (file->link || !file->content) {
            if ((file->link ? symlink(file->link, path) : mknod(path, S_IFREG, 0)) == 0)
                return true;
        } else {
            auto_fd fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
            if (fd >= 0)
                return fd_write_all(fd, file->content,
                                    file->size ? file->size : strlen(file->content));
        }
        if (errno != ENOENT || retried || !create(staging, path_parent(staging->arena, path), NULL))
            return false;
    }
}

static bool write_file(struct staging *staging, const char *top, const struct plan_file *file,
                       struct error *error)
{
    return create(staging, path_join(staging->arena, top, file->path + 1), file) ||
           fail_errno(error, "cannot create %s", file->path);
}

static bool write_files(struct staging *staging, const char *top, bool for_engine,
                        struct error *error)
{
    for_each (file, &staging->plan->files)
        if ((for_engine || !file->engine_only) && !write_file(staging, top, file, error))
            return false;
    for_each (file, &staging->spec->files)
        if (!write_file(staging, top, file, error))
            return false;
    return true;
}

static bool mount_system(struct staging *staging, struct error *error)
{
    const struct plan *plan = staging->plan;
    if (!write_files(staging, "root", true, error))
        return false;
    for_each (mount, &plan->mounts) {
        if (!mount_is_system(mount))
            continue;
        const char *point = path_join(staging->arena, "root", mount->target + 1);
        if (!create(staging, point, S_ISDIR(mount->info.st_mode) ? NULL : &(struct plan_file){0}) ||
            !mount_path(mount->source, point, NULL, MS_BIND | MS_REC, NULL))
            return fail_errno(error, "cannot bind %s", mount->source);
        auto_fd top = has_masks(plan, mount) ? open(point, O_PATH | O_CLOEXEC) : -1;
        if (top >= 0 && !apply_masks(staging, mount, top, error))
            return false;
    }
    /* One call makes them all read-only. The root itself stays writable, since mount points are
     * still to be made in it. */
    if (!tree_restrict(staging->root, MOUNT_READ_ONLY, true) || !tree_allow_writes(staging->root)) {
        error_set_errno(error, "cannot make the system directories read-only");
        return advice_kernel(error);
    }
    return true;
}

/* The new root covers the one before. */
static bool cover_root(struct staging *staging, int tree)
{
    auto_fd covering = tree;
    if (covering < 0 || !tree_attach(covering, AT_FDCWD, "root"))
        return false;
    fd_close(&staging->root);
    staging->root = fd_take(&covering);
    return staging_mark_private(staging, staging->root);
}

/* bx's files are written first, in a layer that then lies on top: so no link of the image's is ever
 * followed to write one. The import has removed the other names that bx makes by path. */
static bool mount_image(struct staging *staging, struct error *error)
{
    auto_fd image = fd_open(AT_FDCWD, staging->plan->policy->image_root, O_PATH | O_DIRECTORY,
                            RESOLVE_NO_SYMLINKS);
    if (image < 0 || mkdir("own", 0755) < 0 || mkdir("own-work", 0700) < 0)
        return fail_errno(error, "cannot open the image");
    if (!write_files(staging, "own", false, error))
        return false;
    if (cover_root(staging,
                   overlay_create(staging, overlay_lower(staging, image, NULL), "own", "own-work")))
        return true;
    error_set_errno(error, "cannot mount an overlay on the image");
    return fail_advising(error, "keep images on ext4, XFS or btrfs; XDG_DATA_HOME names the place");
}

static bool write_git_config(struct staging *staging, int home, struct error *error)
{
    const char *config = staging->plan->git_config;
    auto_fd file = config ? staging_make_file(staging, home, ".gitconfig", 0644) : -1;
    return !config || (file >= 0 && fd_write_all(file, config, strlen(config))) ||
           fail_errno(error, "cannot write .gitconfig");
}

static bool open_guest_socket(struct staging *staging, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "root" GUEST_SOCKET};
    int *listener = &staging->rootfs->guest_socket;
    if ((!create(staging, "root" ENGINE_DIRECTORY, NULL) && errno != EEXIST) ||
        (*listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) < 0 ||
        bind(*listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(*listener, 1) < 0)
        return fail_errno(error, "cannot make a channel to the guest");
    return true;
}

static bool save_guest_root(struct staging *staging, int devpts, struct error *error)
{
    bool image = staging->plan->policy->image;
    if ((image && (mkdir("root/proc", 0555) < 0 ||
                   !create(staging, "root" ENGINE_DIRECTORY "/.keep", &(struct plan_file){0}))) ||
        (staging->guest_root = tree_clone(staging->root, "")) < 0 ||
        !tree_restrict(staging->guest_root, MOUNT_READ_ONLY, false))
        return fail_errno(error, "cannot make the guest's root");
    if (!image)
        return true;
    /* An engine must not run on an image's libraries: it gets a root of its own, with the host's.
     */
    if (!cover_root(staging,
                    tree_create("tmpfs", (const char *[]){"mode", "755", NULL}, MOUNT_HARMLESS)) ||
        mkdir("root/tmp", 0755) < 0)
        return fail_errno(error, "cannot make a root for the engine");
    return mount_system(staging, error) && mount_dev(devpts, error) &&
           (staging->spec->guest_socket != SOCKET_IN_ENGINE_ROOT ||
            open_guest_socket(staging, error));
}

static bool mount_with_masks(struct staging *staging, const struct plan_mount *mount,
                             struct error *error)
{
    bool home = mount->kind == MOUNT_SCRATCH && text_equal(mount->target, staging->plan->home);
    staging->mount = mount;
    auto_fd tree = mount_grant(staging, mount, error);
    if (tree < 0 || !apply_masks(staging, mount, tree, error) ||
        (!staging_share(staging, mount, tree) && !fail_errno(error, "cannot share it")) ||
        (home && !write_git_config(staging, tree, error)))
        return fail_within(error, "cannot mount %s", mount->source ? mount->source : mount->target);
    /* Tool rules restrict the programs that the command sees, and not the engine's. */
    return mount->kind != MOUNT_GUEST_ROOT || !staging->plan->restricts_programs ||
           restrict_programs(staging, tree, error);
}

static bool mount_grants(struct staging *staging, int devpts, struct error *error)
{
    for_each (mount, &staging->plan->mounts)
        if (!mount_is_system(mount) && !mount_with_masks(staging, mount, error))
            return false;
    for_each (mount, &staging->spec->mounts)
        if ((mount->kind == MOUNT_GUEST_ROOT && !save_guest_root(staging, devpts, error)) ||
            !mount_with_masks(staging, mount, error))
            return false;
    return !staging->plan->restricts_programs || staging->spec->guest_socket != SOCKET_NOWHERE ||
           restrict_programs(staging, staging->root, error);
}

static struct staging staging_for(struct rootfs *rootfs, const struct rootfs_spec *spec,
                                  const struct identity *identity, const struct host_mounts *host)
{
    *rootfs = (struct rootfs){.proc = -1, .disk = -1, .workspace_layer = -1, .guest_socket = -1};
    return (struct staging){.arena = spec->plan->arena,
                            .spec = spec,
                            .plan = spec->plan,
                            .identity = identity,
                            .host = host,
                            .rootfs = rootfs,
                            .root = -1,
                            .guest_root = -1,
                            .home_overlay = -1,
                            .idmap.fd = -1};
}

static bool mount_base(struct staging *staging, struct error *error)
{
    return open_staging(staging, error) &&
           (staging->plan->policy->image ? mount_image(staging, error)
                                         : mount_system(staging, error));
}

bool rootfs_build(struct rootfs *rootfs, const struct rootfs_spec *spec,
                  const struct identity *identity, const struct host_mounts *host, int devpts,
                  struct error *error)
{
    struct staging staging = staging_for(rootfs, spec, identity, host);
    /* With two roots, the first is the guest's, which has a /dev of its own. */
    bool two_roots = spec->guest_socket != SOCKET_NOWHERE && spec->plan->policy->image;
    bool socket_in_first = two_roots ? spec->guest_socket == SOCKET_IN_GUEST_ROOT
                                     : spec->guest_socket != SOCKET_NOWHERE;
    bool built = mount_base(&staging, error) && (two_roots || mount_dev(devpts, error)) &&
                 (!socket_in_first || open_guest_socket(&staging, error)) &&
                 mount_grants(&staging, devpts, error) && mount_proc(&staging, error);
    if (built && (!tree_restrict(staging.root, MOUNT_READ_ONLY, false) || fchdir(staging.root) < 0))
        built = fail_errno(error, "cannot make the root read-only");
    rootfs->report.private_devices = staging.private_devices;
    fd_close(&staging.guest_root);
    fd_close(&staging.root);
    fd_close(&staging.home_overlay);
    fd_close(&staging.idmap.fd);
    return built;
}

void rootfs_give_handles(const struct rootfs *rootfs, int *handles)
{
    memcpy(&handles[HANDLE_TMPFS], rootfs->sized, rootfs->sized_count * sizeof *handles);
    handles[HANDLE_PROC] = rootfs->proc;
    handles[HANDLE_GUEST_SOCKET] = rootfs->guest_socket;
    handles[HANDLE_DISK] = rootfs->disk;
    handles[HANDLE_WORKSPACE] = rootfs->workspace_layer;
}

int rootfs_build_late(struct rootfs *rootfs, const struct rootfs_spec *spec,
                      const struct identity *identity, const struct host_mounts *host,
                      struct error *error)
{
    struct staging staging = staging_for(rootfs, spec, identity, host);
    const char *const kernels[] = {"root/dev", "root/proc", "root/sys"};
    if (!mount_base(&staging, error))
        return -1;
    for_each_in (point, kernels)
        mkdir(*point, 0755);
    if (!mount_grants(&staging, -1, error))
        return -1;
    int tree =
        tree_restrict(staging.root, MOUNT_READ_ONLY, false) ? tree_clone(staging.root, "") : -1;
    if (tree < 0)
        error_set_errno(error, "cannot make the guest's root");
    return tree;
}

bool rootfs_enter(struct error *error)
{
    if (mount_pivot_here())
        return true;
    error_set_errno(error, "cannot change to the sandbox's root");
    return advice_namespaces(error);
}
