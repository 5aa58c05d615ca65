/* A capability token is "bx1.CLAIM.SIGNATURE". CLAIM is JSON, and SIGNATURE is the Ed25519
 * signature of "bx1.CLAIM". Both are in base64url without padding. */
#pragma once

#include "cli/gate/resolved_policy.h"

#include <jansson.h>

enum { TOKEN_LONGEST_LIFE = 366 * 24 * 3600 }; /* in seconds */

struct token {
    const char *id, *key;
    int64_t issued, expires;
    int level;
    bool once, approved;
    const char *tool; /* the program, or NULL if the token is for exactly `command` */
    struct strings command;
    struct strings hidden, frozen; /* host paths that a ceiling hid, or kept read-only, at issue */
    const char *grants;            /* a profile with absolute paths */
    const char *file;              /* the real path that it was read from, or NULL */
};

/* token.c */
const char *token_sign(struct token *token, struct arena *arena, struct error *error);
/* Reads and verifies a token. `given` is the token, or the name of a file that holds it. If the
 * token itself is bad, `*fault` is set to "malformed", "forged", "altered" or "expired". An empty
 * `trusted` stands for the default keys. */
bool token_read(struct token *token, struct arena *arena, const char *given,
                const struct strings *trusted, const char **fault, struct error *error);
bool token_is_literal(const char *given);
bool token_is_current(const struct token *token, struct arena *arena, struct error *error);
/* Returns NULL if the token is for this command, and otherwise the fault: "tool" or "arguments". */
const char *token_covers(const struct token *token, const char *const *argv, struct error *error);
bool token_is_spent(const struct token *token, struct arena *arena);
bool token_spend(const struct token *token, struct arena *arena, bool *reused, struct error *error);
/* The token's claim, without the grants. */
json_t *token_json(const struct token *token);

/* grants.c */
const char *token_grants(const struct resolved_policy *request);
bool token_settings(const struct token *token, struct settings *settings, struct arena *arena,
                    struct error *error);
/* Fails if a symbolic link has been put on the way to any of the token's paths. */
bool token_paths_hold(const struct settings *settings, struct error *error);

/* signing.c: keys are in $XDG_CONFIG_HOME/bx/keys, as `signing` and ID.pub, and in /etc/bx/keys. */
enum { PUBLIC_KEY_SIZE = 32, SECRET_KEY_SIZE = 64 };
/* Makes a new signing key, and returns its public key's text. */
const char *signing_generate(struct arena *arena, bool retire_old, struct error *error);
bool signing_load(struct arena *arena, unsigned char *secret, const char **id, struct error *error);
/* `*found` says whether a trusted key has this id. */
bool signing_find(struct arena *arena, const struct strings *trusted, const char *id,
                  unsigned char *key, bool *found, struct error *error);
