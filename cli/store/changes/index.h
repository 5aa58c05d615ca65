/* A sorted list of changes in a file, which can be searched without being read.
 *
 * Its fields are the format, the count, a table of count + 1 offsets of a fixed width, and then the
 * entries. The last offset is the size of the file. */
#pragma once

#include "cli/store/changes/change.h"

struct index {
    const char *bytes; /* mapped; NULL until it is open */
    size_t size, count;
    const char *offsets;
    const char *run; /* the run that holds this file; the default for entries that name none */
};

struct builder index_format(struct arena *arena, const struct changes *changes);
/* Leaves errno set. */
bool index_write(int directory, const char *name, const struct changes *changes);
/* Returns false if the index is missing or damaged. */
bool index_open(struct index *index, int directory, const char *name, const char *run);
void index_close(struct index *index);
/* Returns the position of the first entry that does not sort before `path`. */
size_t index_seek(const struct index *index, const char *path);
/* The strings that these three return are valid until the index is closed. */
const char *index_path(const struct index *index, size_t position);
struct change index_entry(const struct index *index, size_t position);
bool index_find(const struct index *index, const char *path, struct change *found);
/* Copies every entry into the arena. */
struct changes index_read_all(const struct index *index, struct arena *arena);
