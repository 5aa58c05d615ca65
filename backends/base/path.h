/* Path names, and the directories where the caller and bx keep their files. */
#pragma once

#include "backends/base/text.h"

/* The number of symbolic links that the kernel follows in one path. */
enum { MOST_LINKS = 40 };

/* The part of `path` below `directory`: "" for the directory itself, NULL if it is elsewhere.
 * Both are absolute and clean. */
const char *path_below(const char *path, const char *directory);
/* Returns `name` under `directory`, or `name` itself if it is absolute. */
const char *path_join(struct arena *arena, const char *directory, const char *name);
const char *path_parent(struct arena *arena, const char *path);
const char *path_name(const char *path);
/* An absolute path without ".", ".." and doubled slashes, worked out from the text alone. */
const char *path_clean(struct arena *arena, const char *path);
/* realpath(3); NULL with errno set. */
const char *path_real(struct arena *arena, const char *path);
/* The target of a symbolic link; NULL with errno set. */
const char *path_link_target(struct arena *arena, int directory, const char *path);
bool path_exists(const char *path);
bool path_is_directory(const char *path);
/* mkdir -p, with directories that only the caller can enter. */
bool path_make_private(struct arena *arena, const char *path);

/* The caller's home directory, or NULL. */
const char *path_home(struct arena *arena);
/* `path` with a leading "~" or "~/" expanded; NULL if that needs a home and there is none. */
const char *path_expand_home(struct arena *arena, const char *path);

enum user_directory { USER_CONFIG, USER_CACHE, USER_STATE, USER_DATA, USER_RUNTIME, USER_DIRS };

/* `name` under one of the XDG base directories, or NULL if there is no such directory. */
const char *path_in_user_directory(struct arena *arena, enum user_directory which,
                                   const char *name);
const char *path_variable_of(enum user_directory which);
/* Like path_in_user_directory, but in the default location, whatever the XDG variable says. */
const char *path_in_usual_directory(struct arena *arena, enum user_directory which,
                                    const char *name);
/* The executable that the shell would run for `program` with this PATH, or NULL. */
const char *path_search(struct arena *arena, const char *program, const char *search_path);
