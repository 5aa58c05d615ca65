/* Chooses which layers of a chain to merge, and merges them. */
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "backends/base/tree.h"
#include "cli/store/changes/chain.h"
#include "cli/store/changes/project.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

/* Every reverted entry is checked at every start. Above this number, all layers are merged, which
 * drops them. */
enum { MOST_REVERTED = 256 };

/* Returns whether a reverted entry hides what the host has saved since. Such an entry changes
 * nothing, but its file or whiteout still covers the host's file. Under a later step's directory,
 * it covers all that the host's directory holds. A stale one would make a new change a conflict. */
static bool hides_host_edit(struct chain *chain, const struct chain_layer *layer)
{
    struct index index = {0};
    auto_project project = project_open(chain->kept, &(struct error){0});
    bool covers = !chain_open_index(chain, layer, "reverted", &index);
    for (size_t at = 0; !covers && at < index.count; at++) {
        auto_arena arena = {0};
        struct change entry = index_entry(&index, at);
        const char *relative;
        int root = project.roots[kept_locate(chain->kept, entry.path, &relative)];
        struct side now = side_of(&arena, root, relative);
        covers = (entry.stale || !side_is_intact(&entry.old, &now)) &&
                 chain_find(chain, entry.path, &entry) &&
                 (entry.reverted || S_ISDIR(entry.new.mode));
    }
    index_close(&index);
    return covers;
}

/* Returns the lowest layer to merge with all above it, or the count if no merge is needed. */
static size_t first_to_merge(struct chain *chain)
{
    uint64_t reverted = 0;
    if (chain->count > 0 && chain->items[0].summary.applied_ns != chain_last_applied(chain))
        return 0;
    for_each (layer, chain)
        if (layer->summary.state == LAYER_UNBUILT ||
            (reverted += layer->summary.reverted) > MOST_REVERTED ||
            (layer->summary.reverted > 0 && hides_host_edit(chain, layer)))
            return 0;
    if (chain->count <= MOST_LAYERS)
        return chain->count;
    size_t first = chain->count;
    uint64_t weight = 0;
    while (first >= MOST_LAYERS ||
           (first > 0 && chain->items[first - 1].summary.weight <= 2 * weight))
        weight += chain->items[--first].summary.weight;
    return first;
}

static bool write_merged(struct chain *chain, size_t first, int draft,
                         struct layer_summary *summary, struct error *error)
{
    auto_arena arena = {0};
    struct changes sum;
    if (!chain_sum(chain, first, &arena, &sum, error))
        return false;
    if (first == 0)
        chain->tally = changes_tally(&sum);
    bool mountable = true;
    for (size_t i = first; i < chain->count; i++)
        mountable &= chain->items[i].summary.state != LAYER_UNMOUNTABLE;
    summary->state = LAYER_UNMOUNTABLE;
    return (!mountable ||
            (layer_write_trees(draft, (struct writer){.kept = chain->kept}, &sum, summary, error) &&
             layer_flush(draft, &sum, error))) &&
           (layer_write_indexes(draft, &sum, summary) ||
            fail_errno(error, "cannot write its index"));
}

/* The name depends only on what is merged. Steps that start at the same time thus make the same
 * layer under the same name, and the first to finish wins. */
static const char *merged_path(const struct chain *chain, size_t first, int64_t applied_ns)
{
    struct builder parts = {.arena = chain->kept->arena};
    for (size_t i = first; i < chain->count; i++)
        fields_put_text(&parts, chain->items[i].path);
    fields_put_number(&parts, applied_ns);
    return text_format(parts.arena, "%s/merged-%s", kept_top(chain->kept),
                       store_digest(parts.arena, parts.data, parts.length));
}

static bool make_merged(struct chain *chain, size_t first, int runs, struct chain_layer *merged,
                        struct error *error)
{
    struct arena *arena = chain->kept->arena;
    const char *name;
    auto_fd drafts = kept_store(arena, "drafts", error);
    if (drafts < 0)
        return false;
    auto_fd draft = store_draft_directory(arena, drafts, &name);
    if (draft < 0)
        return fail_errno(error, "cannot make a layer");
    bool made = write_merged(chain, first, draft, &merged->summary, error) &&
                (renameat(drafts, name, runs, merged->path) == 0 || errno == ENOTEMPTY ||
                 errno == EEXIST || fail_errno(error, "cannot store a layer"));
    tree_remove(drafts, name);
    fd_close(&draft);
    return made && (chain_lock_layer(chain, merged) || fail_errno(error, "cannot open a layer"));
}

bool chain_prepare(struct chain *chain, struct error *error)
{
    struct arena *arena = chain->kept->arena;
    size_t first = first_to_merge(chain);
    if (first == chain->count)
        return true;
    int64_t applied_ns = first == 0 ? chain_last_applied(chain) : 0;
    struct chain_layer merged = {
        merged_path(chain, first, applied_ns), {.applied_ns = applied_ns}, -1};
    auto_fd runs = openat(chain->kept->directory, "..", O_PATH | O_CLOEXEC);
    if (!make_merged(chain, first, runs, &merged, error))
        return false;
    for (; chain->count > first; chain->count--) {
        struct chain_layer *layer = &chain->items[chain->count - 1];
        if (layer->lock >= 0 && flock(layer->lock, LOCK_EX | LOCK_NB) == 0)
            kept_remove_directory(arena, runs, layer->path);
        fd_close(&layer->lock);
        index_close(&layer->index);
    }
    chain->items[chain->count++] = merged;
    auto_fd top = openat(runs, kept_top(chain->kept), O_RDONLY | O_CLOEXEC);
    return chain_write_stack(chain, NULL, top) || fail_errno(error, "cannot record its layers");
}
