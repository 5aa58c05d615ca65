/* Tells whether the bytes that a change would remove from the host are in a file that stays kept.
 */
#pragma once

#include "cli/store/changes/project.h"

struct renames {
    const struct project *project;
    struct changes by_size, by_origin; /* the files that stay kept, in two orders */
    struct {
        VECTOR_OF(struct file_ends);
    } guarded; /* the first few of them that are guarded */
};

/* `wanted` has a flag for each of the run's changes. */
struct renames renames_gather(const struct project *project, const bool *wanted,
                              struct arena *arena);
/* Whether one began as the change's old file, or has the same bytes. */
bool renames_include(const struct renames *renames, const struct change *change);
/* Whether a guarded one, which may well stay unapplied for good, has the name or much of the text
 * of the file that the change deletes. */
bool renames_may_include(const struct renames *renames, const struct change *change);
