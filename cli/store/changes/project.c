/* Opens paths in a project. */
#include "cli/store/changes/project.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>

struct project project_open(const struct kept *kept, struct error *error)
{
    const int flags = O_RDONLY | O_DIRECTORY;
    struct project project = {kept, {-1, -1}};
    if (kept->git_path)
        project.roots[ROOT_GIT] =
            fd_open(AT_FDCWD, kept_host_path(kept, kept->arena, kept->git_path), flags,
                    RESOLVE_NO_SYMLINKS);
    project.roots[ROOT_WORKSPACE] = fd_open(AT_FDCWD, kept->workspace, flags, RESOLVE_NO_SYMLINKS);
    if (project.roots[ROOT_WORKSPACE] < 0)
        error_set_errno(error, "cannot open the project %s", kept->workspace);
    return project;
}

void project_close(struct project *project)
{
    for_each_in (root, project->roots)
        fd_close(root);
}

int project_open_path(const struct project *project, const char *path, int flags)
{
    const char *relative;
    int root = project->roots[kept_locate(project->kept, path, &relative)];
    errno = ENOENT;
    return root < 0 ? -1 : fd_open_beneath(root, relative, flags);
}

int project_open_parent(const struct project *project, const char *path)
{
    auto_arena arena = {0};
    return project_open_path(project, path_parent(&arena, path), O_PATH | O_DIRECTORY);
}

int project_open_file(int parent, const char *name)
{
    struct stat info;
    return parent >= 0 && fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
                   S_ISREG(info.st_mode)
               ? fd_open_beneath(parent, name, O_RDONLY | O_NONBLOCK | O_NOCTTY)
               : -1;
}

int project_read_file(const struct project *project, const char *path)
{
    auto_fd parent = project_open_parent(project, path);
    return project_open_file(parent, path_name(path));
}

struct side project_side(const struct project *project, struct arena *arena, const char *path)
{
    auto_fd parent = project_open_parent(project, path);
    return side_of(arena, parent, path_name(path));
}
