/* Puts kept changes under a copy-on-write mount: as lower layers of its overlay, or else by having
 * them written into its private tree, before anything is mounted on that. */
#include "backends/api/sandbox_fs.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/mount/staging.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

int layers_create_overlay(struct staging *staging, const struct plan_mount *mount,
                          const char *lower, const char *upper, const char *work)
{
    const struct strings *layers = layers_of_mount(staging->plan, mount);
    struct builder lowers = {.arena = staging->arena};
    struct stat owner;
    auto_fd store =
        layers && staging->plan->layers->mountable
            ? fd_open(AT_FDCWD, staging->plan->layers->store, O_PATH, RESOLVE_NO_SYMLINKS)
            : -1;
    const char *top =
        store < 0 || fstat(store, &owner) < 0 ? NULL : overlay_lower(staging, store, &owner);
    if (!top)
        return -1;
    /* An option of a mount can have only 255 bytes, so each layer goes by a short link. */
    for_each (layer, layers) {
        const char *name = staging_name(staging, "");
        if (symlink(path_join(staging->arena, top, *layer), name) < 0)
            return -1;
        builder_format(&lowers, "%s:", name);
    }
    builder_format(&lowers, "%s", lower);
    return overlay_create(staging, lowers.data, upper, work);
}

bool layers_replay(const struct staging *staging, const struct plan_mount *mount, int tree,
                   struct error *error)
{
    const struct layers *layers = staging->plan->layers;
    return !layers_of_mount(staging->plan, mount) ||
           layers->replay(layers, mount, tree, identity_on_host(staging->identity), error);
}
