/* The value of every key so far, with where each came from. Later assignments win; lists add up. */
#pragma once

#include "backends/api/policy.h"
#include "cli/config/value.h"

#define ORIGIN_DEFAULT "default"

struct profile_file {
    const char *label; /* as origins have it */
    const char *real;  /* NULL for a pipe that the caller has handed over */
};

struct settings {
    struct arena *arena;
    struct setting {
        VECTOR_OF(struct value);
        const char *cleared_by; /* what last emptied a list */
    } of[KEY_COUNT];
    unsigned assignments;
    struct strings files; /* the profiles that were given by path */
    struct {
        VECTOR_OF(struct profile_file);
    } read;           /* every file that has been opened as a profile, valid or not */
    bool bad_profile; /* one of them has been refused */
};

/* Starts from the built-in defaults. */
bool settings_init(struct settings *settings, struct arena *arena, struct error *error);
/* One value, taken as it stands. An empty one clears a list. */
bool settings_add(struct settings *settings, enum key_id id, const char *text, const char *origin,
                  struct error *error);
/* A key by name, and its value with the quotes and lists of a profile. `in_file` adds comments. */
bool settings_assign(struct settings *settings, const char *name, const char *raw, bool in_file,
                     const char *origin, struct error *error);

struct ordered_grant {
    enum key_id key;
    const struct value *value;
};

struct ordered_grants {
    VECTOR_OF(struct ordered_grant);
};

/* resolve.c */
/* The values of all the keys that mount something, in the order in which they were given. */
struct ordered_grants settings_grants(const struct settings *settings);
/* filesystem.chdir, whose default follows the current directory when the workspace is "git". */
const char *settings_start_directory(const struct settings *settings);
bool settings_resolve(const struct settings *settings, struct policy *policy, struct error *error);
/* show.c: a profile that gives the same policy, with each value's origin in a comment. */
const char *settings_show(const struct settings *settings);
/* The same without [gate] and [audit]. An empty origin leaves its comment out. */
const char *settings_show_grants(const struct settings *settings);
