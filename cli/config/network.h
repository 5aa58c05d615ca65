/* The keys of [network] and [secret.NAME], which depend on each other. */
#pragma once

#include "cli/config/settings.h"

/* Parses `value->text` as a host, an added host, ports, a secret or the source of a secret. */
bool network_parse(struct arena *arena, enum value_type type, struct value *value,
                   struct error *error);
/* Keeps network.mode and the allowlist consistent after `id` has been assigned. A host or a secret
 * sets the mode to "allowlist", and any other mode clears the hosts and the secrets. */
bool network_update_mode(struct settings *settings, enum key_id id, const char *origin,
                         struct error *error);
bool network_resolve(const struct settings *settings, struct policy *policy, struct error *error);
bool network_has_source(const struct settings *settings, const char *secret);
