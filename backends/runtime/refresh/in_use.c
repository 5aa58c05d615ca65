/* Asks the jail's /proc which files its processes use. Under an engine, those are the engine's. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/units.h"
#include "backends/runtime/refresh/internal.h"

#include <ctype.h>
#include <fcntl.h>

#define LARGEST_MAP (16 * MIB)

static void add_link(struct arena *arena, struct strings *paths, int directory, const char *name)
{
    const char *path = path_link_target(arena, directory, name);
    if (path && *path == '/')
        vector_push(arena, paths, path);
}

static void add_mapped(struct arena *arena, struct strings *paths, int process)
{
    auto_arena own = {0};
    auto_fd file = openat(process, "maps", O_RDONLY | O_CLOEXEC);
    const char *text = file < 0 ? NULL : fd_read_all(&own, file, LARGEST_MAP, NULL);
    struct strings lines = text_split(&own, text ? text : "", "\n");
    for_each (line, &lines) {
        const char *path = strchr(*line, '/');
        if (path && (paths->count == 0 || !text_equal(path, paths->items[paths->count - 1])))
            vector_push(arena, paths, text_copy(arena, path, strlen(path)));
    }
}

struct strings in_use_list(const struct refresher *refresher)
{
    struct arena *arena = refresher->arena;
    const struct jail *jail = refresher->job->jail;
    struct strings paths = {0};
    auto_dir processes = dir_open(jail->handles[HANDLE_PROC], ".");
    for (const struct dirent *entry; processes && (entry = dir_next(processes));) {
        auto_fd process = isdigit((unsigned char)*entry->d_name)
                              ? openat(dirfd(processes), entry->d_name, O_PATH | O_CLOEXEC)
                              : -1;
        auto_dir descriptors = process < 0 ? NULL : dir_open(process, "fd");
        if (!descriptors)
            continue;
        add_link(arena, &paths, process, "cwd");
        for (const struct dirent *open; (open = dir_next(descriptors));)
            add_link(arena, &paths, dirfd(descriptors), open->d_name);
        /* An engine has a descriptor for each file that its guest maps. */
        if (!jail->engine.name)
            add_mapped(arena, &paths, process);
    }
    return paths;
}

/* An engine has the sandbox's root in a directory of its own. A wrong match costs only a look. */
void in_use_select(struct arena *arena, const struct strings *in_use, const char *target,
                   struct strings *paths)
{
    for_each (path, in_use)
        for (const char *at = *path; (at = strstr(at, target)); at++)
            if (path_below(at, target))
                vector_push(arena, paths, path_below(at, target));
}
