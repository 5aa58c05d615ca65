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

/* overlayfs accepts 500 layers, but each one slows every lookup. */
enum { MOST_LAYERS = 16 };

struct chain_layer {
    const char *path; /* in runs/ */
    struct layer_summary summary;
    int lock; /* or -1 */
    struct index index;
};

/* A chain that is all zero is valid and empty. */
struct chain {
    struct kept *kept; /* the run, which is locked */
    VECTOR_OF(struct chain_layer);
    struct tally tally; /* of the topmost entries */
    bool damaged;       /* a lookup has met an index that cannot be read */
};

/* Call chain_close even if this fails. */
bool chain_open(struct chain *chain, struct kept *kept, struct error *error);
void chain_close(struct chain *chain);
#define auto_chain __attribute__((cleanup(chain_close))) struct chain

/* Takes a shared lock on a merged layer. Returns false if the layer has been removed. */
bool chain_lock_layer(const struct chain *chain, struct chain_layer *layer);
/* Opens one of a layer's indexes. */
bool chain_open_index(const struct chain *chain, const struct chain_layer *layer, const char *name,
                      struct index *index);
/* Finds the topmost entry for a path. Its strings are valid until the chain is closed or merged. */
bool chain_find(struct chain *chain, const char *path, struct change *found);
/* Adds the names of the entries directly in a directory. A name may be added twice. */
void chain_add_names(struct chain *chain, const char *directory, struct arena *arena,
                     struct strings *names);
/* Adds up the layers from `first` to the top. If `first` is 0, entries that change nothing on the
 * host are dropped. */
bool chain_sum(struct chain *chain, size_t first, struct arena *arena, struct changes *sum,
               struct error *error);

/* Adds up all the layers, and on top of them some entries of a live sandbox's. */
bool chain_sum_with(struct chain *chain, const struct changes *top, struct arena *arena,
                    struct changes *sum, struct error *error);
/* Returns the topmost entries of some layers as they were stored, whatever has been applied. */
struct changes chain_add_up(struct chain *chain, size_t first, size_t end, struct arena *arena);

/* Writes `stack` into a directory: the chain, and on top of it the layer of `added`, if that is not
 * NULL. Leaves errno set. */
bool chain_write_stack(const struct chain *chain, const struct kept *added, int directory);
/* Writes a run that depends on no lower layer into a directory. It gets an index of all its
 * `changes`, and no tree yet. Leaves errno set. */
bool chain_start(struct kept *kept, int directory);

/* applied.c */
/* Records that these changes have been applied. Leaves errno set. */
bool chain_record_applied(const struct project *project, const struct changes *applied);
/* Returns when a run that shares a layer with the chain was last applied, or 0. */
int64_t chain_last_applied(const struct chain *chain);
int64_t kept_last_applied(const struct kept *kept);
/* Updates the old sides of `sum` to what has been applied since. `steps` is the same chain without
 * merged layers. */
void chain_follow_applied(struct chain *steps, struct changes *sum, struct arena *arena);
/* Opens the record of the applies. Without one, it is empty. */
struct index chain_open_applied(const struct chain *chain);
/* Returns whether a topmost entry is *clean*: it has been reverted or applied, and so changes
 * nothing. `*host` is then the file that the host had at that time. It is all zero if the host had
 * changed that already. */
bool change_is_clean(const struct change *change, const struct index *applied, struct side *host);

/* merge.c: merges layers until the chain can be mounted on the project in its present state. */
bool chain_prepare(struct chain *chain, struct error *error);
