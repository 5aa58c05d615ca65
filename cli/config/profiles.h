/* Finds profiles by name or path, and applies them with what they extend. */
#pragma once

#include "cli/config/settings.h"

struct profile_entry {
    const char *name;
    const char *place;   /* its path, or "built-in" */
    const char *summary; /* its first comment, or "" */
    bool shadowed;       /* an earlier one has the same name */
};

struct profile_entries {
    VECTOR_OF(struct profile_entry);
};

/* `reference` is a file if it has a slash or ends in ".ini", and a name otherwise. */
bool profile_apply(struct settings *settings, const char *reference, struct error *error);
/* Every profile that has a name, in the order in which names are looked up. */
struct profile_entries profile_list(struct arena *arena);
