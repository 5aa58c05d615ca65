/* Finds the files that the host changed while the command ran. A change to such a file is stale:
 * its old side is not what the command saw, so applying it is a conflict. */
#include "backends/base/fd.h"
#include "cli/store/changes/compare.h"

bool changed_during_run(const struct comparison *comparison, const struct side *side)
{
    return side->changed_ns > comparison->step->kept.started_ns;
}

/* A prompt or an editor may have refreshed git's index meanwhile, which changes nothing in it. */
static bool is_refreshed_index(const struct step *step, const struct dir_pair *pair,
                               const struct versions *versions)
{
    auto_fd now = step->git_index >= 0 && text_equal(versions->change.path, step->git_index_path)
                      ? project_open_file(pair->host, versions->name)
                      : -1;
    struct stat then;
    return now >= 0 && fstat(step->git_index, &then) == 0 &&
           nanoseconds_of(then.st_mtim) == step->git_index_was.modified_ns &&
           then.st_ino != versions->host.inode && same_git_index(step->git_index, now);
}

bool host_file_is_stale(const struct comparison *comparison, const struct dir_pair *pair,
                        const struct versions *versions)
{
    const struct side *host = &versions->host;
    const struct change *seen = versions->seen;
    if (!host->mode || S_ISDIR(host->mode) ||
        (!pair->covered && is_refreshed_index(comparison->step, pair, versions)))
        return false;
    if (changed_during_run(comparison, host) || pair->covered)
        return true;
    if (!comparison->tree->is_copy || !seen)
        return pair->moved;
    return seen->old.inode != host->inode ||
           (pair->moved &&
            (seen->new.size != host->size || seen->new.modified_ns != host->modified_ns));
}
