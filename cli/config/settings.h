/* The values of all keys, each with its origin. A later assignment replaces an earlier one, except
 * in a list, where it adds an item. */
#pragma once

#include "cli/config/value.h"

#define ORIGIN_DEFAULT "default"

struct profile_file {
    const char *label; /* the file's name, as the origins of its values spell it */
    const char *real;  /* NULL for a pipe that the caller has passed in */
};

struct settings {
    struct arena *arena;
    struct setting {
        VECTOR_OF(struct value);
        const char *cleared_by; /* the origin that last emptied a list */
    } of[KEY_COUNT];
    unsigned assignments;
    struct strings files; /* the profiles that were given by path */
    struct {
        VECTOR_OF(struct profile_file);
    } read;           /* every file that has been opened as a profile, valid or not */
    bool bad_profile; /* one of those files has been refused */
};

/* settings.c */
/* Gives every key its default. */
bool settings_init(struct settings *settings, struct arena *arena, struct error *error);
/* Assigns one value, without looking for quotes or commas. An empty value clears a list. */
bool settings_add(struct settings *settings, enum key_id id, const char *text, const char *origin,
                  struct error *error);
/* Assigns to a key by name. `raw` may have a profile's quotes and lists, and with `in_file`, its
 * comments. */
bool settings_assign(struct settings *settings, const char *name, const char *raw, bool in_file,
                     const char *origin, struct error *error);
/* A key's value, or the first item of a list; NULL if there is none. */
const struct value *settings_value(const struct settings *settings, enum key_id id);
struct strings settings_texts(const struct settings *settings, enum key_id id);
/* Whether nothing but the default has been assigned to the key. */
bool settings_is_default(const struct settings *settings, enum key_id id);
bool setting_has_text(const struct setting *setting, const char *text);

static inline bool value_is_default(const struct value *value)
{
    return text_equal(value->origin, ORIGIN_DEFAULT);
}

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

/* show.c */
/* A profile that gives the same policy. Each value's origin, unless it is empty, is a comment. */
const char *settings_show(const struct settings *settings);
/* The same without the gate's own keys. This is what a token stores. */
const char *settings_show_grants(const struct settings *settings);
