/* The directories in which bx stores its own files for a user. */
#pragma once

#include "backends/base/path.h"

#include <sys/stat.h>

/* Opens bx/NAME in one of the XDG directories, making it if need be. Returns -1 with errno set if
 * that fails, or if anybody but the caller could have written there. */
int store_open(struct arena *arena, enum user_directory which, const char *name);
/* The same, but sets an error with a remedy. `what` names the contents for that message. */
int store_require(struct arena *arena, enum user_directory which, const char *name,
                  const char *what, struct error *error);
/* Opens a draft: a file without a name (O_TMPFILE), so that a killed bx leaves no partial file. */
int store_draft(int store);
/* Gives a draft its name atomically. Even after a crash, the file is complete or absent. */
bool store_commit(int store, int draft, const char *name);
/* Writes the bytes to a draft, and commits it. */
bool store_put(int store, const char *name, const void *bytes, size_t length);
/* Creates, opens and locks a directory with a temporary name, which it puts in `*name`. The caller
 * fills it and then renames it. */
int store_draft_directory(struct arena *arena, int store, const char **name);
/* Renames a directory to a temporary name, so that it disappears atomically, and then removes it.
 * Succeeds if it does not exist. */
bool store_remove_directory(int store, const char *name);
/* Removes the temporary directories that a killed bx left behind. */
void store_sweep(int store);
/* Returns a file's inode, size and ctime as text, which changes whenever the file does. */
const char *store_stamp(struct arena *arena, const struct stat *info);
/* A short hash in hexadecimal, fit for a file's name. */
const char *store_digest(struct arena *arena, const void *bytes, size_t length);
