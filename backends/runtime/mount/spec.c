/* Adds bx's own files to the specification of a root. */
#include "backends/runtime/mount/spec.h"

#include "backends/base/path.h"

void rootfs_add_file(struct rootfs_spec *spec, const char *path, const void *content, size_t size)
{
    vector_push(spec->plan->arena, &spec->files, {.path = path, .content = content, .size = size});
}

void rootfs_add_tmpfs(struct rootfs_spec *spec, const char *target, uint64_t size)
{
    vector_push(spec->plan->arena, &spec->mounts,
                {.kind = MOUNT_TMPFS, .target = target, .size = size});
}

bool rootfs_add_bind(struct rootfs_spec *spec, const char *path, const char *target,
                     struct error *error)
{
    struct plan_mount mount = {.kind = MOUNT_RO, .target = target, .as_owner = true};
    if (!(mount.source = path_real(spec->plan->arena, path)) || stat(mount.source, &mount.info) < 0)
        return fail_errno(error, "cannot find %s", path);
    vector_push(spec->plan->arena, &spec->mounts, mount);
    return true;
}

bool rootfs_add_self(struct rootfs_spec *spec, struct error *error)
{
    return rootfs_add_bind(spec, "/proc/self/exe", ENGINE_SELF, error) ||
           fail_advising(error, "bx was replaced while it ran; run it again");
}

void rootfs_add_guest_root(struct rootfs_spec *spec, enum guest_socket_place socket)
{
    spec->guest_socket = socket;
    vector_push(spec->plan->arena, &spec->mounts, {.kind = MOUNT_GUEST_ROOT, .target = GUEST_ROOT});
}

void rootfs_add_late_directory(struct rootfs_spec *spec)
{
    const char *const mount_points[] = {LATE_DIRECTORY "/.keep", LIVE_DIRECTORY "/.keep",
                                        NOEXEC_DIRECTORY "/.keep"};
    for_each_in (point, mount_points)
        rootfs_add_file(spec, *point, "", 0);
    spec->late_root = true;
    vector_push(spec->plan->arena, &spec->mounts,
                {.kind = MOUNT_LATE, .target = GUEST_ROOT LATE_DIRECTORY});
}

const char *rootfs_command_root(const struct rootfs_spec *spec)
{
    return spec->guest_socket == SOCKET_NOWHERE ? "/" : GUEST_ROOT;
}
