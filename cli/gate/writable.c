/* Keeps what a live sandbox's commands have put on the host from steering a later use of it. A run
 * needs none of this, since bx opens its files before there is a command. */
#include "backends/base/links.h"
#include "backends/base/path.h"
#include "cli/gate/started.h"

/* A mask has no effect on a grant of that very path. */
static bool is_masked_in(const struct started *started, const char *place, const char *path)
{
    for_each (mask, &started->sandbox.plan.masks)
        if (path_below(path, mask->path) && path_below(mask->path, place) &&
            !text_equal(mask->path, place))
            return true;
    return false;
}

static bool can_change(const struct started *started, const char *path, bool trusts_masks)
{
    for_each (place, &started->writable)
        if (path_below(path, *place) && !(trusts_masks && is_masked_in(started, *place, path)))
            return true;
    return false;
}

struct link_search {
    const struct started *started;
    bool trusts_masks;
    const char *found; /* the first link that a command can change, or NULL */
};

static bool is_trusted_link(void *context, const char *link)
{
    struct link_search *search = context;
    if (can_change(search->started, link, search->trusts_masks))
        search->found = link;
    return !search->found;
}

/* A command may swap a link at any time. So `real` must be where a walk ends that follows none of
 * the command's. */
static bool check_links(const struct gate *gate, const char *named, const char *real,
                        bool trusts_masks, struct error *error)
{
    struct link_search search = {gate->started, trusts_masks};
    struct link_walk walk = {gate->arena, is_trusted_link, &search, .allow_missing = true};
    const char *expanded = path_expand_home(gate->arena, named);
    const char *path = expanded ? expanded : named;
    const char *start = *path == '/' ? "/" : path_real(gate->arena, ".");
    const char *end = links_resolve(&walk, start ? start : "/", path);
    if (!search.found)
        return !real || (end && text_equal(end, real)) ||
               fail(error, "it changed while it was judged");
    error_set(error, "%s is a symbolic link where the sandbox can write", search.found);
    return fail_advising(error, "if you mean %s, name it directly", real ? real : end);
}

bool gate_check_links(const struct gate *gate, const char *named, const char *real,
                      struct error *error)
{
    return !gate->started || check_links(gate, named, real, false, error);
}

bool gate_check_ceiling_files(const struct gate *gate, const struct settings *settings,
                              struct error *error)
{
    if (!gate->started)
        return true;
    for_each (file, &settings->read) {
        if (!check_links(gate, file->label, file->real, true, error))
            return false;
        if (!file->real || !can_change(gate->started, file->real, true))
            continue;
        error_set(error, "the sandbox %s can write %s", gate->sandbox, file->real);
        return fail_advising(error, "keep the ceiling outside its writable grants, or start the "
                                    "sandbox under it");
    }
    return true;
}
