/* One value of one key: checked, taken apart, and spelled in one way. */
#pragma once

#include "cli/config/keys.h"

struct value {
    const char *text;           /* the canonical spelling */
    uint64_t number;            /* a quantity, a choice's place, a truth, or a user id */
    uint64_t group;             /* of security.user; or the host's port, of a published one */
    const char *first, *second; /* the parts of SRC:DST, NAME:PATH or NAME=VALUE */
    const char *origin;         /* "default", a flag, or FILE:LINE */
    unsigned order;             /* among all values: later ones win */
};

bool value_parse(struct arena *arena, enum key_id id, const char *text, struct value *value,
                 struct error *error);
