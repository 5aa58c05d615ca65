/* Walks a path one name at a time and follows its symbolic links, for the callers that realpath(3)
 * and openat2(2) cannot serve. These return NULL or -1 and leave errno set. */
#pragma once

#include "backends/base/text.h"

struct link_walk {
    struct arena *arena;
    /* Called with the real path of each link before it is followed. If it returns false, the walk
     * ends with the path that the link names. May be NULL. */
    bool (*on_link)(void *context, const char *link);
    void *context;
    /* A name that cannot be looked up counts as a directory, so the walk never fails and gives the
     * place where the path would be. */
    bool allow_missing;
    int first_error; /* set to the errno of the first such name, or to 0 */
};

/* The real path of `path` on the host. A relative one starts from `directory`, which must be a real
 * path itself. */
const char *links_resolve(struct link_walk *walk, const char *directory, const char *path);

/* An O_PATH descriptor of `path`, with links and ".." resolved as if `root` were "/". It is
 * RESOLVE_IN_ROOT for a process that may not call openat2. Whatever is changed below `root` during
 * the walk, the result is a file that was found below it. */
int links_open_in_root(int root, const char *path);
