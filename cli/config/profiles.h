/* Finds profiles by name or path, and applies them with what they extend. */
#pragma once

#include "cli/config/settings.h"

struct profile_entry {
    const char *name;
    const char *place;   /* its path, or "built-in" */
    const char *summary; /* its first comment, or "" */
    bool shadowed;       /* an earlier profile has the same name */
};

struct profile_entries {
    VECTOR_OF(struct profile_entry);
};

/* A reference to a profile is a path if it has a slash or ends in ".ini", and a name otherwise. */
bool profile_is_path(const char *reference);
/* Applies the profile that `reference` names, after those that it extends. */
bool profile_apply(struct settings *settings, const char *reference, struct error *error);
/* Every profile that has a name, in the order in which names are looked up. */
struct profile_entries profile_list(struct arena *arena);
