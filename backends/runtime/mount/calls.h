/* The kernel's mount calls, which older C libraries do not wrap. All leave errno set.
 * A "tree" is a descriptor for a mount; it stays valid once the mount is attached. */
#pragma once

#include <linux/mount.h>
#include <stdbool.h>
#include <stdint.h>

#define MOUNT_HARMLESS (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define MOUNT_READ_ONLY (MOUNT_HARMLESS | MOUNT_ATTR_RDONLY)

/* `options` is NULL-terminated pairs of name and value; a flag's value is NULL. */
int tree_create(const char *type, const char *const *options, unsigned attributes);
/* A copy of the mounts at and below a path; of `directory` itself if the path is empty. */
int tree_clone(int directory, const char *path);
bool tree_attach(int tree, int directory, const char *path);
bool tree_restrict(int tree, uint64_t attributes, bool recursive);
bool tree_allow_writes(int tree);
bool tree_allow_execution(int tree);
bool tree_share(int tree);
/* Gives it and every mount below it a propagation type, such as MS_SHARED. */
bool tree_propagate(int tree, uint64_t type);
/* Remounts it as it is, upon which the kernel drops the cached names that are not in use. */
bool tree_remount(int tree, bool read_only);
/* A copy of one mount, without those below it. */
int tree_clone_alone(int tree);
/* Detaches the topmost mount on `name`. The current directory is "/" afterwards. */
bool tree_detach(int parent, const char *name);
bool tree_idmap(int tree, int user_namespace);

/* mount(2), which for a plain bind is quicker than cloning and attaching. */
bool mount_path(const char *source, const char *target, const char *type, unsigned long flags,
                const char *options);
/* Makes the current directory the root, and drops every mount that is not below it. */
bool mount_pivot_here(void);
