/* The keys of [network] and [secret.NAME], which bear on each other. Private to this directory. */
#pragma once

#include "cli/config/settings.h"

/* For the types from TYPE_HOST to TYPE_SECRET_SOURCE. `value->text` holds the text. */
bool network_parse(struct arena *arena, enum value_type type, struct value *value,
                   struct error *error);
/* After `id` has been given a value: of a mode and an allowlist, the later decides. */
bool network_follow(struct settings *settings, enum key_id id, const char *origin,
                    struct error *error);
bool network_resolve(const struct settings *settings, struct policy *policy, struct error *error);
bool network_has_source(const struct settings *settings, const char *secret);
