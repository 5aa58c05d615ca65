/* Tells from the index, without parsing it, whether git may track a file. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/git/git.h"

#include <sys/mman.h>

enum { SMALL_INDEX = 256 << 10 };

bool git_may_track(const struct plan *plan, const struct repository *repository,
                   const char *relative, bool directory)
{
    const char *path = path_join(plan->arena, repository->git_dir, "index");
    auto_fd fd = plan_open_file(plan, repository, path);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0 || info.st_size < 12)
        return false;
    size_t size = (size_t)info.st_size;
    /* Searching a large index would slow every start, and a file's stub gives away little. */
    if (!directory && size > SMALL_INDEX)
        return true;
    char *index = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (index == MAP_FAILED)
        return true;
    /* Version 4 abbreviates paths, and a split index keeps them in another file. */
    const char *prefix = text_format(plan->arena, "%s%s", relative, directory ? "/" : "");
    bool may = index[7] > 3 || memmem(index, size, prefix, strlen(prefix)) ||
               memmem(index, size, "link\0", 5);
    munmap(index, size);
    return may;
}
