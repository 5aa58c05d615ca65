/* A run can be applied while later steps or other branches still rest on its layers. Their entries
 * then have an old side that the host no longer has. Where the host has a version that an earlier
 * step of the same chain made, that becomes the old side: it is nobody's edit, and the chain has
 * seen it. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/chain.h"
#include "cli/store/changes/project.h"

#include <fcntl.h>
#include <unistd.h>

/* Chains that share any layer share the lowest, so one mark there serves them all. */
static const char *mark_of(const struct kept *kept)
{
    return text_format(kept->arena, "../%s/applied", kept->bottom ? kept->bottom : kept->name);
}

void chain_mark_applied(const struct kept *kept)
{
    mknodat(kept->directory, mark_of(kept), S_IFREG | 0600, 0);
}

bool chain_is_partly_applied(const struct chain *chain)
{
    return chain->count > 0 &&
           faccessat(chain->kept->directory, mark_of(chain->kept), F_OK, 0) == 0;
}

static void follow_host(const struct project *project, const struct change *earlier,
                        struct change *change, struct arena *arena)
{
    const char *name = path_name(change->path);
    auto_fd parent = project_open_parent(project, change->path);
    struct side now = side_of(arena, parent, name);
    if (side_is_intact(&change->old, &now) ||
        !(S_ISDIR(now.mode)
              ? (now.mode & ~(mode_t)S_ISGID) == (earlier->new.mode & ~(mode_t)S_ISGID)
              : change_matches_new(project->kept, earlier, parent, name)))
        return;
    change->old = now;
    change->stale = false;
    change->reverted =
        !S_ISDIR(now.mode) && change_matches_new(project->kept, change, parent, name);
}

void chain_follow_applied(struct chain *steps, struct changes *sum, struct arena *arena)
{
    auto_project project = project_open(steps->kept, &(struct error){0});
    for_each (layer, steps) {
        struct index index = {0};
        steps->damaged |= !chain_open_index(steps, layer, "changes", &index);
        for (size_t at = 0; at < index.count; at++) {
            struct change earlier = index_entry(&index, at);
            struct change *change = changes_find(sum, earlier.path);
            if (change && change_kind(&earlier))
                follow_host(&project, &earlier, change, arena);
        }
        index_close(&index);
    }
}
