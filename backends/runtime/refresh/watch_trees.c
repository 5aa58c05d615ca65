/* Watches every directory that the overlays show. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/refresh/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/statfs.h>

/* The user's editors need watches too, so a sandbox takes at most this share of them. */
enum { MOST_DIRECTORIES = 32768, SHARE = 8, DEEPEST = 256 };

struct walk {
    struct arena *arena;
    int inotify;
    size_t most;
    struct strings paths;
    struct {
        VECTOR_OF(int);
    } descriptors;
};

/* On these, another machine or process can change files without this kernel's knowledge. */
bool watch_is_reliable(const char *directory)
{
    enum { FUSE = 0x65735546, CEPH = 0x00c36400, VBOXSF = 0x786f4256, LUSTRE = 0x0bd00bd0 };
    static const uint32_t remote[] = {NFS_SUPER_MAGIC,
                                      V9FS_MAGIC,
                                      AFS_FS_MAGIC,
                                      OCFS2_SUPER_MAGIC,
                                      0xff534d42 /* CIFS */,
                                      0xfe534d42 /* SMB2 */,
                                      FUSE,
                                      CEPH,
                                      VBOXSF,
                                      LUSTRE};
    struct statfs system;
    if (statfs(directory, &system) < 0)
        return errno == ENOENT;
    for_each_in (type, remote)
        if ((uint32_t)system.f_type == *type)
            return false;
    return true;
}

/* A directory is watched before it is read, so that no new one in it is missed. */
static bool watch_below(struct walk *walk, int parent, const char *name, const char *path,
                        int depth)
{
    auto_dir dir = dir_open(parent, name);
    if (!dir)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EACCES;
    const int descriptor =
        depth < DEEPEST && walk->paths.count < walk->most
            ? inotify_add_watch(walk->inotify, fd_name(dirfd(dir)).path, WATCH_NAMES)
            : -1;
    if (descriptor < 0)
        return false;
    vector_push(walk->arena, &walk->descriptors, descriptor);
    vector_push(walk->arena, &walk->paths, path);
    for (const struct dirent *entry; (entry = dir_next(dir));)
        if (dir_entry_is_directory(dir, entry) &&
            !watch_below(walk, dirfd(dir), entry->d_name,
                         path_join(walk->arena, path, entry->d_name), depth + 1))
            return false;
    return true;
}

bool watch_trees(const struct watch *watch, const struct views *views)
{
    auto_arena arena = {0};
    char allowed[32] = "";
    file_read_start(AT_FDCWD, "/proc/sys/fs/inotify/max_user_watches", allowed, sizeof allowed);
    struct walk walk = {&arena, watch->inotify,
                        MIN(MOST_DIRECTORIES, strtoul(allowed, NULL, 10) / SHARE)};
    for_each (view, views)
        if (view->upper && (!watch_is_reliable(view->source) ||
                            !watch_below(&walk, AT_FDCWD, view->source, view->source, 0)))
            return false;
    return pack_store(&(struct pack){&(uint64_t){0},
                                     sizeof(uint64_t),
                                     walk.descriptors.items,
                                     walk.descriptors.count * sizeof(int),
                                     {&walk.paths}},
                      watch->next_table);
}
