/* Tells whether the bytes that a change would remove are in a file that stays kept. */
#pragma once

#include "cli/store/changes/project.h"

struct renames {
    const struct project *project;
    struct changes by_size, by_origin; /* the files that stay kept, in two orders */
    /* Sorted hashes: of the first lines of each such file that is new or guarded, and of the name
     * of each that is both. */
    struct {
        VECTOR_OF(uint64_t);
    } hashes;
};

/* `wanted` has a flag for each of the run's changes. */
struct renames renames_gather(const struct project *project, const bool *wanted,
                              struct arena *arena);
/* Returns whether a file that stays kept began as the change's old file, or has the same bytes. */
bool renames_include(const struct renames *renames, const struct change *change);
/* Returns whether the file that the change deletes may have been renamed and edited: new files that
 * stay kept have most of its lines, or a guarded one has its name. */
bool renames_may_include(const struct renames *renames, const struct change *change);
