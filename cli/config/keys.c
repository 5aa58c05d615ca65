/* Builds the array of keys from the rows in key_table.h, and looks keys up in it. */
#include "cli/config/keys.h"

#include "backends/api/backend.h"
#include "backends/base/units.h"
#include "cli/config/flags.h"

#include <ctype.h>

#define SECRET_FILES                                                                               \
    ".env, .env.*, .ssh, .aws, .azure, .gnupg, .kube, .netrc, .npmrc, .pypirc, .pgpass, "          \
    ".git-credentials, .vault-token, id_rsa*, id_dsa*, id_ecdsa*, id_ed25519*, *.pem, *.key, "     \
    "*.p12, *.pfx, *.ppk, *.jks, !*.pub, !.env*.example, !.env*.sample, !.env*.template, "         \
    "!.env*.dist"

#define DAY_MS (UINT64_C(24) * 3600 * 1000)
#define MOST_BYTES (1024 * 1024 * GIB)

/* The member's C type decides how the value is stored. A type that is not listed does not compile.
 */
// clang-format off
#define FIELD(member) .field = {                                                                   \
    _Generic((struct policy){0}.member,                                                            \
             bool: FIELD_BOOL,                                                                     \
             unsigned: FIELD_ENUM,                                                                 \
             uint64_t: FIELD_NUMBER,                                                               \
             const char *: FIELD_TEXT,                                                             \
             struct strings: FIELD_TEXTS),                                                         \
    offsetof(struct policy, member)}
// clang-format on
#define GRANT(kind) .field = {FIELD_GRANT, .grant = kind}

static void add_backend_names(struct arena *arena, struct strings *words)
{
    for (const struct backend *const *backend = backends; *backend; backend++)
        vector_push(arena, words, (*backend)->name);
}

const struct key keys[KEY_COUNT] = {
#define KEY(id, ...) [id] = {__VA_ARGS__},
#include "cli/config/key_table.h"
#undef KEY
};

struct strings key_words(struct arena *arena, const struct key *key)
{
    struct strings words = text_split(arena, key->words ? key->words : "", " ");
    if (key->add_words)
        key->add_words(arena, &words);
    return words;
}

bool key_is_template(const struct key *key)
{
    return strstr(key->name, ".NAME") != NULL;
}

bool key_find(struct arena *arena, const char *name, enum key_id *id, struct error *error)
{
    char *plain = text_format(arena, "%s", name);
    for (char *at = plain; *at; at++)
        *at = (char)(*at == '-' || *at == ' ' ? '_' : tolower((unsigned char)*at));
    for (*id = 0; *id < KEY_COUNT; (*id)++)
        if (text_equal(plain, keys[*id].name))
            return true;

    /* The best suggestion is the same key in another section, or the key whose flag has this name.
     */
    const char *last = strrchr(plain, '.') ? strrchr(plain, '.') + 1 : plain;
    struct strings all = {0};
    struct strings same_key = {0};
    for_each_in (key, keys) {
        if (!key_is_template(key))
            vector_push(arena, &all, key->name);
        if (text_equal(strchr(key->name, '.') + 1, last))
            vector_push(arena, &same_key, key->name);
    }
    for (const struct flag *flag = flags; flag < flags + flag_count; flag++)
        if (flag->action == FLAG_KEY && text_equal(flag->name, last))
            vector_push(arena, &same_key, keys[flag->key].name);
    return fail(error, "unknown key '%.200s'; did you mean '%s'?", name,
                text_nearest(plain, same_key.count > 0 ? &same_key : &all));
}
