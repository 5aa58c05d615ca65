/* The walk along a path's symbolic links. */
#include "backends/base/links.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"

#include <errno.h>
#include <fcntl.h>

/* For a walk below a root: a descriptor for each name of the path that has been reached. The kernel
 * is only ever given one name, with O_NOFOLLOW, and never "..", so it cannot be led out of the root
 * by a link or by a directory that is moved during the walk. */
struct descent {
    int root;
    VECTOR_OF(int);
};

static int current_directory(const struct descent *descent)
{
    return descent->count > 0 ? descent->items[descent->count - 1] : descent->root;
}

static void ascend_to(struct descent *descent, size_t depth)
{
    while (descent && descent->count > depth)
        fd_close(&descent->items[--descent->count]);
}

/* Returns the target if `name` is a link. Otherwise it enters `name`, and like readlink(2) fails
 * with EINVAL. The link is read through its descriptor, so it is the very file that was opened. */
static const char *descend(struct arena *arena, struct descent *descent, const char *name)
{
    if (text_equal(name, "..") && descent->count > 0) {
        ascend_to(descent, descent->count - 1);
    } else if (!text_in_list(name, ". ..", ' ')) {
        auto_fd file = openat(current_directory(descent), name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        const char *target = file < 0 ? NULL : path_link_target(arena, file, "");
        if (file < 0 || target)
            return target;
        vector_push(arena, descent, fd_take(&file));
    }
    errno = EINVAL;
    return NULL;
}

/* `descent` is NULL for a walk of the host's own tree, which needs no descriptors. */
static const char *walk_path(struct link_walk *walk, struct descent *descent, const char *reached,
                             const char *path)
{
    struct arena *arena = walk->arena;
    int links = 0;
    walk->first_error = 0;
    for (const char *rest = path; *(rest += strspn(rest, "/"));) {
        const char *name = text_copy(arena, rest, strcspn(rest, "/"));
        const char *next = path_clean(arena, path_join(arena, reached, name));
        const char *target =
            descent ? descend(arena, descent, name) : path_link_target(arena, AT_FDCWD, next);
        rest += strlen(name);
        if (target && ++links > MOST_LINKS) {
            target = NULL;
            errno = ELOOP;
        }
        if (!target) {
            if (errno != EINVAL && !walk->allow_missing)
                return NULL;
            if (errno != EINVAL && !walk->first_error)
                walk->first_error = errno;
            reached = next;
            continue;
        }
        if (walk->on_link && !walk->on_link(walk->context, next))
            return path_clean(arena, path_join(arena, reached, target));
        rest = text_format(arena, "%s%s", target, rest);
        if (*target == '/') {
            reached = "/";
            ascend_to(descent, 0);
        }
    }
    return reached;
}

const char *links_resolve(struct link_walk *walk, const char *directory, const char *path)
{
    return walk_path(walk, NULL, *path == '/' ? "/" : directory, path);
}

int links_open_in_root(int root, const char *path)
{
    auto_arena arena = {0};
    struct descent descent = {.root = root};
    int file = walk_path(&(struct link_walk){.arena = &arena}, &descent, "/", path)
                   ? fcntl(current_directory(&descent), F_DUPFD_CLOEXEC, 0)
                   : -1;
    ascend_to(&descent, 0);
    return file;
}
