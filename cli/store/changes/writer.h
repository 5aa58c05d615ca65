/* Writes the new sides of a sorted list of changes into a directory that nobody else uses: a layer,
 * a sandbox's private workspace, or a new directory that an apply is about to rename. */
#pragma once

#include "cli/store/changes/kept.h"
#include "cli/store/files/item.h"

/* Up to this many files are flushed one by one. For more, syncfs is faster. */
enum { MOST_FLUSHED = 32 };

struct writer {
    const struct kept *kept; /* has the bytes, unless `sources` is set */
    const int *sources;      /* for each root, a directory with the files under their own paths */
    enum {
        DELETIONS_IGNORED,
        DELETIONS_AS_WHITEOUTS,
        DELETIONS_MADE, /* what is in a change's place is removed */
    } deletions;
    struct write_options owner; /* only the owner's fields are used */
    bool keep_times, flush;
    bool takes_bytes;     /* nothing else will read the run's numbered files, so link to them */
    bool lacks_whiteouts; /* set if the file system refused one */
};

/* Writes the changes below `prefix` into `top`. An empty prefix means those of the workspace. */
bool writer_write_tree(struct writer *writer, int top, const char *prefix,
                       const struct changes *changes, struct error *error);
/* Creates one file, link or directory under a free name. A directory gets mode 0700. Leaves errno
 * set. */
bool writer_make(const struct writer *writer, int parent, const char *name,
                 const struct change *change);
/* Sets a directory's mode once it has been filled. An inherited setgid bit is preserved. */
bool writer_finish_directory(const struct writer *writer, int parent, const char *name,
                             const struct side *side);
/* Opens the bytes that a change writes. */
int writer_open_bytes(const struct writer *writer, const struct change *change);
/* Copies a file into an empty one, with holes for its zeros. */
bool writer_copy(int from, int to);
