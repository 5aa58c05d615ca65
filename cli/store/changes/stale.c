/* Finds the files that the host changed while the command ran. A change to such a file is stale:
 * its old side is not what the command saw, so applying it is a conflict. */
#include "backends/base/fd.h"
#include "cli/store/changes/compare.h"

#include <fcntl.h>

bool is_unseen(const struct versions *versions, int64_t time_ns)
{
    return time_ns >= versions->first.since_ns;
}

bool is_first_git_index(const struct step *step, const char *path, int file)
{
    struct stat then;
    struct stat now;
    /* Other workers have the same descriptor, and would move its offset. */
    auto_fd first = step->git_index >= 0 && text_equal(path, step->git_index_path)
                        ? open(fd_name(step->git_index).path, O_RDONLY | O_CLOEXEC)
                        : -1;
    return first >= 0 && fstat(first, &then) == 0 && fstat(file, &now) == 0 &&
           nanoseconds_of(then.st_mtim) == step->git_index_was.modified_ns &&
           !same_file(&then, &now) && same_git_index(first, file);
}

/* A prompt or an editor may have refreshed git's index meanwhile, which changes nothing in it. */
static bool is_refreshed_index(const struct step *step, const struct dir_pair *pair,
                               const struct versions *versions)
{
    auto_fd now =
        change_is_git_index(&versions->change) ? project_open_file(pair->host, versions->name) : -1;
    return now >= 0 && is_first_git_index(step, versions->change.path, now);
}

static bool has_directory_moved(const struct dir_pair *pair, const struct versions *versions)
{
    struct stat info;
    if (!versions->first.host_directory)
        return is_unseen(versions, pair->moved_ns);
    return fstat(pair->host, &info) < 0 || info.st_ino != versions->first.host_directory;
}

bool host_file_is_stale(const struct comparison *comparison, const struct dir_pair *pair,
                        const struct versions *versions)
{
    const struct side *host = &versions->host;
    const struct change *seen = versions->seen;
    if (!host->mode || S_ISDIR(host->mode) ||
        (!pair->covered && is_refreshed_index(comparison->step, pair, versions)))
        return false;
    if (is_unseen(versions, host->changed_ns) || pair->covered)
        return true;
    if (!comparison->tree->is_copy || !seen)
        return has_directory_moved(pair, versions);
    return seen->old.inode != host->inode ||
           (has_directory_moved(pair, versions) &&
            (seen->new.size != host->size || seen->new.modified_ns != host->modified_ns));
}
