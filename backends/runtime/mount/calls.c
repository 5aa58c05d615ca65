/* System call wrappers. <sys/mount.h> is avoided since it clashes with <linux/mount.h>. */
#include "backends/runtime/mount/calls.h"

#include "backends/base/fd.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { UMOUNT_DETACH = 2, UMOUNT_NO_LINK = 8 };

int tree_create(const char *type, const char *const *options, unsigned attributes)
{
    auto_fd context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);
    if (context < 0)
        return -1;
    for (; options && options[0]; options += 2)
        if (syscall(SYS_fsconfig, context, options[1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG,
                    options[0], options[1], 0) < 0)
            return -1;
    if (syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, attributes);
}

int tree_clone(int directory, const char *path)
{
    return (int)syscall(SYS_open_tree, directory, path,
                        OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH);
}

bool tree_attach(int tree, int directory, const char *path)
{
    return syscall(SYS_move_mount, tree, "", directory, path,
                   MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

static bool set_attributes(int tree, struct mount_attr attributes, bool recursive)
{
    return syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | (recursive ? AT_RECURSIVE : 0),
                   &attributes, sizeof attributes) == 0;
}

bool tree_restrict(int tree, uint64_t attributes, bool recursive)
{
    return set_attributes(tree, (struct mount_attr){.attr_set = attributes}, recursive);
}

bool tree_allow_writes(int tree)
{
    return set_attributes(tree, (struct mount_attr){.attr_clr = MOUNT_ATTR_RDONLY}, false);
}

bool tree_allow_execution(int tree)
{
    return set_attributes(tree, (struct mount_attr){.attr_clr = MOUNT_ATTR_NOEXEC}, false);
}

bool tree_share(int tree)
{
    return set_attributes(tree, (struct mount_attr){.propagation = MS_SHARED}, false);
}

bool tree_propagate(int tree, uint64_t type)
{
    return set_attributes(tree, (struct mount_attr){.propagation = type}, true);
}

bool tree_remount(int tree, bool read_only)
{
    auto_fd context = (int)syscall(SYS_fspick, tree, "", FSPICK_CLOEXEC | FSPICK_EMPTY_PATH);
    return context >= 0 &&
           (!read_only || syscall(SYS_fsconfig, context, FSCONFIG_SET_FLAG, "ro", NULL, 0) == 0) &&
           syscall(SYS_fsconfig, context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) == 0;
}

int tree_clone_alone(int tree)
{
    return (int)syscall(SYS_open_tree, tree, "",
                        OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
}

bool tree_detach(int parent, const char *name)
{
    bool detached =
        fchdir(parent) == 0 && syscall(SYS_umount2, name, UMOUNT_DETACH | UMOUNT_NO_LINK) == 0;
    return chdir("/") == 0 && detached;
}

bool tree_idmap(int tree, int user_namespace)
{
    struct mount_attr idmap = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)user_namespace};
    return set_attributes(tree, idmap, true);
}

bool mount_path(const char *source, const char *target, const char *type, unsigned long flags,
                const char *options)
{
    return syscall(SYS_mount, source, target, type, flags, options) == 0;
}

bool mount_pivot_here(void)
{
    /* The old root ends up stacked on the new one, which is why unmounting "." removes it. */
    return syscall(SYS_pivot_root, ".", ".") == 0 &&
           syscall(SYS_umount2, ".", UMOUNT_DETACH) == 0 && chdir("/") == 0;
}
