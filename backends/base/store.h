/* Directories of the user's in which bx keeps files of its own. */
#pragma once

#include "backends/base/path.h"

#include <sys/stat.h>

/* Opens bx/NAME in one of the XDG directories, making it if need be. Returns -1 with errno set if
 * that fails, or if anybody but the caller could have written there. */
int store_open(struct arena *arena, enum user_directory which, const char *name);
/* The same with an error for people. `what` is what is kept there. */
int store_require(struct arena *arena, enum user_directory which, const char *name,
                  const char *what, struct error *error);
/* A file without a name, which a kill therefore cannot leave half made. */
int store_draft(int store);
/* Gives a draft its name in one step: it is whole or absent, even after a crash. */
bool store_commit(int store, int draft, const char *name);
/* Both at once. */
bool store_put(int store, const char *name, const void *bytes, size_t length);
/* A new directory, open and locked, to be filled and then renamed. `*name` is set. */
int store_draft_directory(struct arena *arena, int store, const char **name);
/* Takes a directory out of sight in one step, and then removes it. One that is not there counts. */
bool store_retire(int store, const char *name);
/* Removes the directories that a killed bx was drafting or retiring. */
void store_sweep(int store);
/* Text that changes whenever the file does. */
const char *store_stamp(struct arena *arena, const struct stat *info);
/* A short hash in hexadecimal, fit for a file's name. */
const char *store_digest(struct arena *arena, const void *bytes, size_t length);
