/* A layer: some changes, in the form that overlayfs takes as a lower layer.
 *
 *     changes    an index, with every directory above a change too
 *     reverted   an index of the entries that are only right while the host's file stays as it is
 *     tree/      the workspace's new files, and a whiteout for each that is deleted
 *     git/       the same for a git directory outside the workspace
 *
 * No directory is opaque: each deleted entry has a whiteout of its own. No file is a hard link,
 * since the command would see its link count, and gzip and its like refuse such a file. */
#pragma once

#include "cli/store/changes/fields.h"
#include "cli/store/changes/writer.h"

static inline const char *layer_tree_name(enum root root)
{
    return root == ROOT_GIT ? "git" : "tree";
}

void layer_put_summary(struct builder *out, const struct layer_summary *summary);
struct layer_summary layer_take_summary(struct fields *fields);
/* Writes the trees, with the bytes that `writer` finds, and sets the state. */
bool layer_write_trees(int directory, struct writer writer, const struct changes *changes,
                       struct layer_summary *summary, struct error *error);
/* Flushes the file system, unless the files were so few that each has been flushed already. */
bool layer_flush(int directory, const struct changes *changes, struct error *error);
/* Writes the indexes, and fills in the rest of the summary. Leaves errno set. */
bool layer_write_indexes(int directory, const struct changes *changes,
                         struct layer_summary *summary);
