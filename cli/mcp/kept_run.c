/* Finds the kept run on top of which a sandbox starts. */
#include "backends/base/fd.h"
#include "cli/mcp/mcp.h"
#include "cli/store/changes/kept.h"

#include <fcntl.h>
#include <unistd.h>

/* A run would lose the kept changes under a path that is covered from it. */
static bool check_covered(struct kept *kept, const struct strings *covered, struct error *error)
{
    if (covered->count > 0 && !kept_load_changes(kept, error))
        return false;
    for_each (change, &kept->changes)
        for_each (path, covered)
            if (text_after(change->path, *path) && strchr("/", change->path[strlen(*path)]))
                return fail(error,
                            "%.300s has changes that are kept, and is now outside the client's "
                            "roots; the user must apply or discard them first",
                            *path);
    return true;
}

/* The run is looked up each time, as `bx diff` would in that directory. So an apply or a discard
 * between two calls takes effect. */
bool continue_kept_run(const struct narrowed *narrowed, const struct policy *policy,
                       struct arena *arena, struct strings *argv, struct error *error)
{
    struct kept kept = {.directory = -1};
    bool found = false;
    if (!narrowed->workspace || !policy_keeps(policy))
        return true;
    auto_fd here = open(".", O_PATH | O_CLOEXEC);
    bool good = here >= 0 && chdir(narrowed->workspace) == 0
                    ? kept_open(&kept, arena, LATEST, policy->session, &found, error)
                    : fail_errno(error, "cannot enter %s", narrowed->workspace);
    if (here >= 0 && fchdir(here) < 0)
        _exit(EXIT_BX_ERROR);
    found = good && found && text_equal(kept.workspace, narrowed->workspace);
    good = good && (!found || check_covered(&kept, &narrowed->covered, error));
    fd_close(&kept.directory);
    vector_push(arena, argv, found ? text_format(arena, "--from=%s", kept.id) : "--keep");
    return good;
}
