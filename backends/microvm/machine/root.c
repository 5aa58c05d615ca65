/* The guest's root is the jail's, over 9p. What may be written is decided by the jail's mounts; the
 * guest's only decide what its kernel may cache. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/microvm/machine/machine.h"
#include "backends/runtime/mount/calls.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

#define OPTIONS "trans=virtio,version=9p2000.L,msize=512000,access=any,cache="

/* Links resolve as they did when the jail mounted the same place. */
static int open_inside(int root, const char *path)
{
    return fd_open(root, path, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

static bool bind_at(int source, int root, const char *target, struct error *error)
{
    auto_fd tree = source < 0 ? -1 : tree_clone(source, "");
    auto_fd point = tree < 0 ? -1 : open_inside(root, target);
    return (point >= 0 && tree_attach(tree, point, "")) ||
           fail_errno(error, "the guest cannot mount %s", target);
}

static bool bind_path(const char *source, int root, const char *target, struct error *error)
{
    auto_fd opened = open(source, O_PATH | O_CLOEXEC);
    return bind_at(opened, root, target, error);
}

static int mount_export(const char *tag, const char *point, unsigned long flags,
                        const char *options)
{
    return mkdir(point, 0755) == 0 &&
                   mount_path(tag, point, "9p", MS_NOSUID | MS_NODEV | flags, options)
               ? open(point, O_PATH | O_CLOEXEC)
               : -1;
}

static bool bind_all(int from, const struct strings *places, int root, struct error *error)
{
    for_each (place, places) {
        auto_fd source = open_inside(from, *place);
        if (!bind_at(source, root, *place, error))
            return false;
    }
    return true;
}

static bool is_writable(const struct guest_config *config, const char *path)
{
    for_each (place, &config->writable)
        if (path_below(path, *place))
            return true;
    return false;
}

/* Returns a read-only copy of the export, from which programs may run. It is attached, since only
 * then can parts of it be bound. */
static int mount_plain(int export, bool is_live)
{
    auto_fd plain = tree_clone(export, "");
    return plain >= 0 &&
                   (!is_live || (tree_restrict(plain, MOUNT_READ_ONLY, false) &&
                                 tree_allow_execution(plain))) &&
                   mkdir("/staging/plain", 0755) == 0 &&
                   tree_attach(plain, AT_FDCWD, "/staging/plain")
               ? fd_take(&plain)
               : -1;
}

/* What only the guest writes is cached, which keeps mapped and written bytes the same, and is
 * written through, so that a full disk shows at once. Of what the host may write too, only what is
 * mapped is cached. */
static bool mount_writable(const struct guest_config *config, int root, struct arena *arena,
                           struct error *error)
{
    const unsigned long noexec = config->settings.restricts_programs ? MS_NOEXEC : 0;
    const bool follows_host = config->settings.live && config->shared.count;
    struct strings read_only = {0};
    struct strings writable = {0};
    for_each (place, &config->shared) {
        struct strings *list = is_writable(config, *place) ? &writable : &read_only;
        vector_push(arena, list, *place);
    }
    auto_fd own = mount_export(TAG_OWN, "/staging/own", MS_SYNCHRONOUS | noexec, OPTIONS "loose");
    auto_fd live =
        config->shared.count ? mount_export(TAG_LIVE, "/staging/live", noexec, OPTIONS "mmap") : -1;
    if (own < 0 || (config->shared.count && live < 0))
        return fail_errno(error, "the guest cannot mount its writable places");
    const bool needs_plain = config->runnable.count || read_only.count;
    auto_fd plain = needs_plain ? mount_plain(follows_host ? live : root, follows_host) : -1;
    if (needs_plain && plain < 0)
        return fail_errno(error, "the guest cannot mount its read-only places");
    /* A writable place may lie in a read-only one, and must be on top to keep its noexec. */
    if (!bind_all(plain, &read_only, root, error) ||
        !bind_all(own, &config->writable, root, error) || !bind_all(live, &writable, root, error))
        return false;
    for (size_t i = 0; i < config->endpoints.count; i++)
        if (endpoint_is_path(config->endpoints.items[i]) &&
            !bind_path(text_format(arena, SOCKET_DIRECTORY "/%zu", i), root,
                       config->endpoints.items[i], error))
            return false;
    /* Under two names, one file would be cached twice. */
    for_each (alias, &config->aliases) {
        auto_fd work = open_inside(root, WORK_DIRECTORY);
        if (!bind_at(work, root, *alias, error))
            return false;
    }
    return bind_all(plain, &config->runnable, root, error);
}

bool machine_enter_root(const struct guest_config *config, struct arena *arena, int *input_file,
                        struct error *error)
{
    auto_fd root = mount_export(TAG_CACHED, "/staging/root", MS_RDONLY, OPTIONS "loose");
    if (root < 0)
        return fail_errno(error, "the guest cannot mount its root");
    if (!bind_path(STAGING_DEV, root, "/dev", error) || !mount_writable(config, root, arena, error))
        return false;
    /* The engine's files are covered, so that the command sees the same as on the other backends.
     */
    auto_fd input = open_inside(root, VM_INPUT);
    auto_fd reading = input < 0 ? -1 : open(fd_name(input).path, O_RDONLY | O_CLOEXEC);
    if (mkdir("/staging/empty", 0755) < 0 ||
        !bind_path("/staging/empty", root, ENGINE_DIRECTORY, error))
        return fail_errno(error, "the guest cannot cover %s", ENGINE_DIRECTORY);
    *input_file = fd_take(&reading);
    /* An initramfs cannot be pivoted away from, so the new root is moved over it. */
    if (fchdir(root) < 0 ||
        !mount_path("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) ||
        !mount_path(".", "/", NULL, MS_MOVE, NULL) || chroot(".") < 0)
        return fail_errno(error, "the guest cannot enter its root");
    return true;
}

/* One pass may leave the inodes whose names it has dropped. */
void machine_drop_caches(void)
{
    for (int pass = 0; pass < 2; pass++)
        file_write(AT_FDCWD, "/proc/sys/vm/drop_caches", "3");
}
