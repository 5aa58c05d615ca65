/* A chain: the layers that add up to a kept run.
 *
 * A step's entry for a path has the host's side as the first step to touch it found it, and the
 * new side as this step left it. So the sum of a chain is just the topmost entry for each path.
 *
 * A run's `stack` lists the layers, the lowest first. When there are too many, the small ones on
 * top are merged into one, so each byte is copied a number of times that is logarithmic in the
 * steps. A merged layer is only a cache: it goes when another takes its place, and can be made
 * again from the steps' own. Whoever uses one holds a shared lock on it. */
#pragma once

#include "cli/store/changes/index.h"
#include "cli/store/changes/layer.h"
#include "cli/store/changes/project.h"

/* overlayfs takes 500, but each slows every lookup. */
enum { MOST_LAYERS = 16 };

struct chain_layer {
    const char *path; /* in runs/ */
    struct layer_summary summary;
    int lock; /* or -1 */
    struct index index;
};

/* All zero, it is the empty chain. */
struct chain {
    struct kept *kept; /* which is held */
    VECTOR_OF(struct chain_layer);
    struct tally tally; /* of the topmost entries */
    bool damaged;       /* a lookup has met an index that cannot be read */
};

/* chain_close must follow even if this fails. */
bool chain_open(struct chain *chain, struct kept *kept, struct error *error);
void chain_close(struct chain *chain);
#define auto_chain __attribute__((cleanup(chain_close))) struct chain

/* Takes the lock on a merged layer. False if that has gone. */
bool chain_lock_layer(const struct chain *chain, struct chain_layer *layer);
/* Opens a file of a layer. */
bool chain_open_index(const struct chain *chain, const struct chain_layer *layer, const char *name,
                      struct index *index);
/* The topmost entry for a path. Its texts last until the chain is closed or merged. */
bool chain_find(struct chain *chain, const char *path, struct change *found);
/* Adds the names of the entries directly in a directory, some perhaps twice. */
void chain_add_names(struct chain *chain, const char *directory, struct arena *arena,
                     struct strings *names);
/* The sum of the layers from `first` up. From the lowest, it has only what changes the host. */
bool chain_sum(struct chain *chain, size_t first, struct arena *arena, struct changes *sum,
               struct error *error);

/* Writes `stack` into a directory: the chain, and on top of it the layer of `added`, if that is not
 * NULL. Leaves errno set. */
bool chain_write_stack(const struct chain *chain, const struct kept *added, int directory);
/* Writes a run into a directory as one that rests on no layer, with an index of all its `changes`
 * and no tree yet. Leaves errno set. */
bool chain_start(struct kept *kept, int directory);

/* applied.c */
/* Leaves errno set. */
bool chain_record_applied(const struct project *project, const struct changes *applied);
/* When a run that shares a layer with the chain was last applied, or 0. */
int64_t chain_last_applied(const struct chain *chain);
/* Brings the old sides of `sum` up to date. `steps` is its chain without any merged layer. */
void chain_follow_applied(struct chain *steps, struct changes *sum, struct arena *arena);

/* merge.c: merges layers until the chain can be mounted on the project as that is now. */
bool chain_prepare(struct chain *chain, struct error *error);
