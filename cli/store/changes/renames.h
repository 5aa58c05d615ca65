/* Tells whether the bytes that a change would remove from the host are in a file that stays kept.
 */
#pragma once

#include "cli/store/changes/project.h"

struct renames {
    const struct project *project;
    struct changes by_size, by_origin; /* the files that stay kept, in two orders */
    /* The sorted hashes of the first lines of those that are new or guarded, and of the names of
     * those that are both. */
    struct {
        VECTOR_OF(uint64_t);
    } hashes;
};

/* `wanted` has a flag for each of the run's changes. */
struct renames renames_gather(const struct project *project, const bool *wanted,
                              struct arena *arena);
/* Whether one began as the change's old file, or has the same bytes. */
bool renames_include(const struct renames *renames, const struct change *change);
/* Whether new ones have most of the lines of the file that the change deletes, or a guarded one has
 * its name. */
bool renames_may_include(const struct renames *renames, const struct change *change);
