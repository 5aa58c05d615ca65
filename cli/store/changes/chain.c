/* Opens a chain, looks paths up in it, and adds it up. An index is mapped on first use. */
#include "cli/store/changes/chain.h"

#include "backends/base/fd.h"
#include "backends/base/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define FORMAT "bx stack 2"

static const char *in_runs(const struct chain *chain, const char *path, const char *name)
{
    return text_format(chain->kept->arena, "../%s/%s", path, name);
}

bool chain_lock_layer(const struct chain *chain, struct chain_layer *layer)
{
    const char *place = in_runs(chain, layer->path, "");
    layer->lock = openat(chain->kept->directory, place, O_RDONLY | O_CLOEXEC);
    if (layer->lock >= 0 && flock(layer->lock, LOCK_SH) == 0 &&
        faccessat(chain->kept->directory, place, F_OK, 0) == 0)
        return true;
    fd_close(&layer->lock);
    return false;
}

/* Reads the list of layers from `stack`. Returns false if a merged layer has been removed. */
static bool read_stack(struct chain *chain, const char *top)
{
    struct kept *kept = chain->kept;
    struct fields fields = fields_read(kept->arena, kept->directory, in_runs(chain, top, "stack"));
    bool known = text_equal(fields_take_text(&fields), FORMAT);
    chain->tally = fields_take_tally(&fields);
    for (int64_t left = fields_take_number(&fields); left > 0 && !fields.damaged; left--) {
        struct chain_layer layer = {.path = fields_take_text(&fields), .lock = -1};
        layer.summary = layer_take_summary(&fields);
        if (strchr(layer.path, '/') && !chain_lock_layer(chain, &layer))
            return false;
        vector_push(kept->arena, chain, layer);
    }
    return known && !fields.damaged;
}

static bool read_steps(struct chain *chain, const char *top)
{
    struct kept *kept = chain->kept;
    auto_fd runs = openat(kept->directory, "..", O_PATH | O_CLOEXEC);
    chain->tally = kept->tally;
    for (const char *name = top; name;) {
        struct kept step = kept_read(kept->arena, runs, name);
        if (step.damaged)
            return false;
        vector_push(kept->arena, chain, {name, step.layer, -1});
        name = step.below;
    }
    for (size_t low = 0; low < chain->count / 2; low++) {
        const size_t high = chain->count - 1 - low;
        struct chain_layer lower = chain->items[high];
        chain->items[high] = chain->items[low];
        chain->items[low] = lower;
    }
    return true;
}

bool chain_open(struct chain *chain, struct kept *kept, struct error *error)
{
    const char *top = kept_top(kept);
    *chain = (struct chain){.kept = kept};
    if (!top || read_stack(chain, top))
        return true;
    chain_close(chain);
    return read_steps(chain, top) || kept_refuse_damaged(kept, error);
}

void chain_close(struct chain *chain)
{
    for_each (layer, chain) {
        fd_close(&layer->lock);
        index_close(&layer->index);
    }
    *chain = (struct chain){.kept = chain->kept};
}

bool chain_open_index(const struct chain *chain, const struct chain_layer *layer, const char *name,
                      struct index *index)
{
    return index_open(index, chain->kept->directory, in_runs(chain, layer->path, name),
                      layer->path);
}

/* Returns a layer's index. A damaged index reads as empty, and marks the chain as damaged. */
static const struct index *index_of(struct chain *chain, struct chain_layer *layer)
{
    if (!layer->index.bytes && !chain->damaged)
        chain->damaged = !chain_open_index(chain, layer, "changes", &layer->index);
    return &layer->index;
}

bool chain_find(struct chain *chain, const char *path, struct change *found)
{
    for (size_t i = chain->count; i-- > 0;)
        if (index_find(index_of(chain, &chain->items[i]), path, found))
            return true;
    return false;
}

void chain_add_names(struct chain *chain, const char *directory, struct arena *arena,
                     struct strings *names)
{
    const char *prefix = text_format(arena, "%s/", directory);
    for_each (layer, chain) {
        const struct index *index = index_of(chain, layer);
        const char *name;
        for (size_t at = index_seek(index, prefix);
             at < index->count && (name = text_after(index_path(index, at), prefix)); at++)
            if (!strchr(name, '/'))
                vector_push(arena, names, name);
    }
}

struct changes chain_add_up(struct chain *chain, size_t first, size_t end, struct arena *arena)
{
    if (end <= first)
        return (struct changes){0};
    if (end - first == 1) {
        /* What chain_find has returned points into an index that is open already. */
        const bool was_open = chain->items[first].index.bytes;
        struct changes all = index_read_all(index_of(chain, &chain->items[first]), arena);
        if (!was_open)
            index_close(&chain->items[first].index);
        return all;
    }
    struct changes lower = chain_add_up(chain, first, first + (end - first) / 2, arena);
    struct changes upper = chain_add_up(chain, first + (end - first) / 2, end, arena);
    return changes_overlay(&lower, &upper, arena);
}

static bool sum_from(struct chain *chain, size_t first, const struct changes *top,
                     struct arena *arena, struct changes *sum, struct error *error)
{
    auto_chain steps = {.kept = chain->kept};
    if (first == 0 && chain_last_applied(chain)) {
        if (!read_steps(&steps, kept_top(chain->kept)))
            return kept_refuse_damaged(chain->kept, error);
        chain = &steps;
    }
    *sum = chain_add_up(chain, first, chain->count, arena);
    if (top)
        *sum = changes_overlay(sum, top, arena);
    if (chain == &steps)
        chain_follow_applied(&steps, sum, arena);
    if (first == 0)
        changes_prune(sum);
    return !chain->damaged || kept_refuse_damaged(chain->kept, error);
}

bool chain_sum(struct chain *chain, size_t first, struct arena *arena, struct changes *sum,
               struct error *error)
{
    return sum_from(chain, first, NULL, arena, sum, error);
}

bool chain_sum_with(struct chain *chain, const struct changes *top, struct arena *arena,
                    struct changes *sum, struct error *error)
{
    return sum_from(chain, 0, top, arena, sum, error);
}

bool chain_write_stack(const struct chain *chain, const struct kept *added, int directory)
{
    auto_arena arena = {0};
    struct builder out = {.arena = &arena};
    fields_put_text(&out, FORMAT);
    fields_put_tally(&out, added ? &added->tally : &chain->tally);
    fields_put_number(&out, (int64_t)chain->count + (added != NULL));
    for_each (layer, chain) {
        fields_put_text(&out, layer->path);
        layer_put_summary(&out, &layer->summary);
    }
    if (added) {
        fields_put_text(&out, added->name);
        layer_put_summary(&out, &added->layer);
    }
    return store_put(directory, "stack", out.data, out.length);
}

bool chain_start(struct kept *kept, int directory)
{
    kept->below = NULL;
    kept->tally = changes_tally(&kept->changes);
    kept->layer = (struct layer_summary){.state = LAYER_UNBUILT};
    return layer_write_indexes(directory, &kept->changes, &kept->layer) &&
           chain_write_stack(&(struct chain){0}, kept, directory) && kept_write(kept, directory);
}
