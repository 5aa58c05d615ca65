/* The order of work: site, system directories, /dev and /proc, grants, then the pivot. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/units.h"
#include "backends/jail/advice.h"
#include "backends/jail/engine.h"
#include "backends/jail/mount/calls.h"
#include "backends/jail/mount/site.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* The site covers a directory that always exists and that no grant can come from. */
#define SITE "/proc/fs"

int rootfs_create_tmpfs(struct arena *arena, uint64_t size)
{
    /* To tmpfs, too, zero means no limit. A few inodes go to bx's own directories. */
    uint64_t inodes = size == NO_LIMIT ? 0 : size / (4 * KIB) + 64;
    const char *const options[] = {
        "size", units_count(arena, size), "nr_inodes", units_count(arena, inodes), "mode", "755",
        NULL};
    return tree_create("tmpfs", options, MOUNT_HARMLESS);
}

static bool open_site(struct site *site, struct error *error)
{
    if (!mount_path(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        !mount_path("bx", SITE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755")) {
        error_set_errno(error, "cannot mount in the sandbox's namespace");
        return advice_namespaces(error);
    }
    int *disk = &site->rootfs->disk;
    if (chdir(SITE) < 0 || mkdir("root", 0755) < 0 || mkdir("disk", 0755) < 0 ||
        mkdir("empty", 0755) < 0 || !mount_path("root", "root", NULL, MS_BIND, NULL) ||
        (site->root = open("root", O_PATH | O_CLOEXEC)) < 0 ||
        (*disk = rootfs_create_tmpfs(site->arena, site->view->policy->disk_bytes)) < 0 ||
        !tree_attach(*disk, AT_FDCWD, "disk") || !site_mark_private(site, site->root) ||
        !site_mark_private(site, *disk))
        return fail_errno(error, "cannot make the sandbox's disk");
    return true;
}

/* Creates a directory, a link, or a file with `content`, and the directories above it. These paths
 * are bx's own, and nothing of a project's is mounted yet. */
static bool create(struct site *site, const char *path, const struct view_file *file)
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
        if (errno != ENOENT || retried || !create(site, path_parent(site->arena, path), NULL))
            return false;
    }
}

static bool write_files(struct site *site, const char *top, bool for_engine, struct error *error)
{
    for_each (file, &site->view->files)
        if ((for_engine || !file->engine_only) &&
            !create(site, path_join(site->arena, top, file->path + 1), file))
            return fail_errno(error, "cannot create %s", file->path);
    return true;
}

static bool mount_system(struct site *site, struct error *error)
{
    const struct view *view = site->view;
    if (!write_files(site, "root", true, error))
        return false;
    for_each (mount, &view->mounts) {
        if (!mount_is_system(mount))
            continue;
        const char *point = path_join(site->arena, "root", mount->target + 1);
        if (!create(site, point, S_ISDIR(mount->info.st_mode) ? NULL : &(struct view_file){0}) ||
            !mount_path(mount->source, point, NULL, MS_BIND | MS_REC, NULL))
            return fail_errno(error, "cannot bind %s", mount->source);
        auto_fd top = has_masks(view, mount) ? open(point, O_PATH | O_CLOEXEC) : -1;
        if (top >= 0 && !apply_masks(site, mount, top, error))
            return false;
    }
    /* One call for them all. The root itself has mount points still to be made in it. */
    if (!tree_restrict(site->root, MOUNT_READ_ONLY, true) || !tree_allow_writes(site->root)) {
        error_set_errno(error, "cannot make the system directories read-only");
        return advice_kernel(error);
    }
    return true;
}

/* The new root covers the one before. */
static bool cover_root(struct site *site, int tree)
{
    auto_fd covering = tree;
    if (covering < 0 || !tree_attach(covering, AT_FDCWD, "root"))
        return false;
    fd_close(&site->root);
    site->root = fd_take(&covering);
    return site_mark_private(site, site->root);
}

/* bx's files are written first, in a layer that then lies on top: so no link of the image's is ever
 * followed to write one. The import has removed the other names that bx makes by path. */
static bool mount_image(struct site *site, struct error *error)
{
    auto_fd image = fd_open(AT_FDCWD, site->view->policy->image_root, O_PATH | O_DIRECTORY,
                            RESOLVE_NO_SYMLINKS);
    if (image < 0 || mkdir("own", 0755) < 0 || mkdir("own-work", 0700) < 0)
        return fail_errno(error, "cannot open the image");
    if (!write_files(site, "own", false, error))
        return false;
    if (cover_root(site, overlay_create(site, overlay_lower(site, image, NULL), "own", "own-work")))
        return true;
    error_set_errno(error, "cannot lay an overlay on the image");
    return fail_advising(error, "keep images on ext4, XFS or btrfs; XDG_DATA_HOME names the place");
}

static bool furnish_home(struct site *site, int home, struct error *error)
{
    const char *config = site->view->git_config;
    auto_fd file = config ? site_make_file(site, home, ".gitconfig", 0644) : -1;
    return !config || (file >= 0 && fd_write_all(file, config, strlen(config))) ||
           fail_errno(error, "cannot write .gitconfig");
}

static bool open_guest_socket(struct site *site, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "root" GUEST_SOCKET};
    int *listener = &site->rootfs->guest_socket;
    if ((!create(site, "root" ENGINE_DIRECTORY, NULL) && errno != EEXIST) ||
        (*listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) < 0 ||
        bind(*listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(*listener, 1) < 0)
        return fail_errno(error, "cannot make a channel to the guest");
    return true;
}

static bool set_guest_root_aside(struct site *site, int devpts, struct error *error)
{
    bool image = site->view->policy->image;
    if ((image && (mkdir("root/proc", 0555) < 0 ||
                   !create(site, "root" ENGINE_DIRECTORY "/.keep", &(struct view_file){0}))) ||
        (site->guest_root = tree_clone(site->root, "")) < 0 ||
        !tree_restrict(site->guest_root, MOUNT_READ_ONLY, false))
        return fail_errno(error, "cannot make the guest's root");
    if (!image)
        return true;
    /* An engine must not run on an image's libraries: it gets a root of its own, with the host's.
     */
    if (!cover_root(site,
                    tree_create("tmpfs", (const char *[]){"mode", "755", NULL}, MOUNT_HARMLESS)) ||
        mkdir("root/tmp", 0755) < 0)
        return fail_errno(error, "cannot make a root for the engine");
    return mount_system(site, error) && mount_dev(devpts, error) &&
           (site->view->guest_calls || open_guest_socket(site, error));
}

static bool mount_grants(struct site *site, int devpts, struct error *error)
{
    for_each (mount, &site->view->mounts) {
        if (mount_is_system(mount))
            continue;
        if (mount->kind == MOUNT_GUEST_ROOT && !set_guest_root_aside(site, devpts, error))
            return false;
        bool home = mount->kind == MOUNT_SCRATCH && text_equal(mount->target, site->view->home);
        auto_fd tree = mount_grant(site, mount, error);
        if (tree < 0 || !apply_masks(site, mount, tree, error) ||
            (home && !furnish_home(site, tree, error)))
            return fail_within(error, "cannot mount %s",
                               mount->source ? mount->source : mount->target);
        if (mount->kind == MOUNT_GUEST_ROOT && site->view->restricts_programs &&
            !restrict_programs(site, tree, error))
            return false;
    }
    return !site->view->restricts_programs || site->view->has_guest ||
           restrict_programs(site, site->root, error);
}

int rootfs_reopen(const struct identity *identity, const char *path, const struct stat *expected)
{
    struct stat info;
    auto_fd source = fd_open(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
    if (source < 0 || fstat(source, &info) < 0 || !same_file(&info, expected))
        return -1;
    struct site site = {.identity = identity, .idmap.fd = -1};
    auto_fd tree = identity_is_root(identity) ? site_clone_as_owner(&site, source, &info)
                                              : tree_clone(source, "");
    fd_close(&site.idmap.fd);
    if (tree < 0 || !tree_restrict(tree, MOUNT_READ_ONLY, false))
        return -1;
    return open(fd_name(tree).path, O_RDONLY | O_CLOEXEC);
}

static struct site site_for(struct rootfs *rootfs, const struct view *view,
                            const struct identity *identity, const struct host_mounts *host)
{
    *rootfs = (struct rootfs){.proc = -1, .disk = -1, .workspace_layer = -1, .guest_socket = -1};
    return (struct site){.arena = view->arena,
                         .view = view,
                         .identity = identity,
                         .host = host,
                         .rootfs = rootfs,
                         .root = -1,
                         .guest_root = -1,
                         .home_overlay = -1,
                         .idmap.fd = -1};
}

bool rootfs_build(struct rootfs *rootfs, const struct view *view, const struct identity *identity,
                  const struct host_mounts *host, int devpts, struct error *error)
{
    struct site site = site_for(rootfs, view, identity, host);
    /* A guest has a /dev of its own. */
    bool two_roots = view->has_guest && view->policy->image;
    bool built = open_site(&site, error) &&
                 (view->policy->image ? mount_image(&site, error) : mount_system(&site, error)) &&
                 (two_roots || mount_dev(devpts, error)) &&
                 (!view->has_guest || (two_roots && !view->guest_calls) ||
                  open_guest_socket(&site, error)) &&
                 mount_grants(&site, devpts, error) && mount_proc(&site, error);
    if (built && (!tree_restrict(site.root, MOUNT_READ_ONLY, false) || fchdir(site.root) < 0))
        built = fail_errno(error, "cannot make the root read-only");
    fd_close(&site.guest_root);
    fd_close(&site.root);
    fd_close(&site.home_overlay);
    fd_close(&site.idmap.fd);
    return built;
}

int rootfs_build_late(struct rootfs *rootfs, const struct view *view,
                      const struct identity *identity, const struct host_mounts *host,
                      struct error *error)
{
    struct site site = site_for(rootfs, view, identity, host);
    const char *const kernels[] = {"root/dev", "root/proc", "root/sys"};
    if (!open_site(&site, error) ||
        !(view->policy->image ? mount_image(&site, error) : mount_system(&site, error)))
        return -1;
    for_each_in (point, kernels)
        mkdir(*point, 0755);
    if (!mount_grants(&site, -1, error))
        return -1;
    int tree = tree_restrict(site.root, MOUNT_READ_ONLY, false) ? tree_clone(site.root, "") : -1;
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
