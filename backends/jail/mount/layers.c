/* Puts kept changes under a copy-on-write mount: as lower layers of its overlay, or else by having
 * them written into its private tree, before anything is mounted on that. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/jail/mount/site.h"
#include "backends/stage.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

int layers_create_overlay(struct site *site, const struct view_mount *mount, const char *lower,
                          const char *upper, const char *work)
{
    const struct strings *layers = stage_layers_of(site->view, mount);
    struct builder lowers = {.arena = site->arena};
    struct stat owner;
    auto_fd store = layers && site->view->layers->mountable
                        ? fd_open(AT_FDCWD, site->view->layers->store, O_PATH, RESOLVE_NO_SYMLINKS)
                        : -1;
    const char *top =
        store < 0 || fstat(store, &owner) < 0 ? NULL : overlay_lower(site, store, &owner);
    if (!top)
        return -1;
    /* An option of a mount can have only 255 bytes, so each layer goes by a short link. */
    for_each (layer, layers) {
        const char *name = site_name(site, "");
        if (symlink(path_join(site->arena, top, *layer), name) < 0)
            return -1;
        builder_format(&lowers, "%s:", name);
    }
    builder_format(&lowers, "%s", lower);
    return overlay_create(site, lowers.data, upper, work);
}

bool layers_replay(const struct site *site, const struct view_mount *mount, int tree,
                   struct error *error)
{
    const struct layers *layers = site->view->layers;
    return !stage_layers_of(site->view, mount) ||
           layers->replay(layers, mount, tree, site->identity, error);
}
