/* One value of one key: checked, split into its parts, and given a canonical spelling. */
#pragma once

#include "cli/config/keys.h"
#include "cli/config/quoting.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct value {
    const char *text;           /* the canonical spelling */
    uint64_t number;            /* a quantity, a choice's place, a boolean, a user ID or a port */
    uint64_t group;             /* the group ID of security.user, or a published port's host port */
    const char *first, *second; /* the parts of SRC:DST, NAME:PATH or NAME=VALUE */
    const char *origin;         /* "default", a flag, or FILE:LINE */
    unsigned order;             /* its place among all assignments; later ones win */
};

bool value_parse(struct arena *arena, enum key_id id, const char *text, struct value *value,
                 struct error *error);
/* How the text after a key's "=" is split into values. Only a file can have comments. */
struct value_syntax value_syntax_of(const struct key *key, bool in_file);
/* The path of the host that a value names, as it was written; or NULL. */
const char *value_host_path(const struct key *key, const struct value *value);
