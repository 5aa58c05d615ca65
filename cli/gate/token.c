/* Signs, verifies and spends tokens. Until the signature has been verified, only the key's ID is
 * read from a claim. */
#include "cli/gate/token.h"

#include "backends/api/host_files.h"
#include "backends/base/base64.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/store.h"
#include "backends/base/units.h"
#include "cli/report/json.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define PREFIX "bx1."
#define SPENT_STORE "spent/v1"

/* A spent token is remembered for a day after it expires, in case the clock is set back. */
enum { LONGEST_TOKEN = 1 << 20, SPENT_RETENTION = 24 * 3600 };

static const char *encode(struct arena *arena, const void *bytes, size_t length)
{
    size_t size = sodium_base64_encoded_len(length, sodium_base64_VARIANT_URLSAFE_NO_PADDING);
    return sodium_bin2base64(arena_alloc(arena, size), size, bytes, length,
                             sodium_base64_VARIANT_URLSAFE_NO_PADDING);
}

static char *decode(struct arena *arena, const char *text, size_t length, size_t *size)
{
    char *bytes = arena_alloc(arena, length + 1);
    return sodium_base642bin((unsigned char *)bytes, length, text, length, NULL, size, NULL,
                             sodium_base64_VARIANT_URLSAFE_NO_PADDING) == 0
               ? bytes
               : NULL;
}

json_t *token_json(const struct token *token)
{
    return json_pack("{ss ss sI sI so sb sb so so}", "id", token->id, "key", token->key, "issued",
                     (json_int_t)token->issued, "expires", (json_int_t)token->expires, "level",
                     json_sprintf("L%d", token->level), "once", token->once, "approved",
                     token->approved, "tool", json_from_text(token->tool), "command",
                     token->tool ? json_null() : json_from_texts(token->command.items));
}

const char *token_sign(struct token *token, struct arena *arena, struct error *error)
{
    unsigned char secret[SECRET_KEY_SIZE];
    unsigned char signature[crypto_sign_BYTES];
    bool exact = !token->tool || text_is_utf8(token->tool);
    const struct strings *const lists[] = {&token->command, &token->hidden, &token->frozen};
    for_each_in (list, lists)
        for_each (word, *list)
            exact &= text_is_utf8(*word);
    if (!exact || !text_is_utf8(token->grants)) {
        error_set(error, "a token cannot hold a command or a path that is not UTF-8");
        return NULL;
    }
    if (!signing_load(arena, secret, &token->key, error))
        return NULL;
    json_t *claim = token_json(token);
    json_object_set_new(claim, "grants", json_string(token->grants));
    json_object_set_new(claim, "hidden", json_from_texts(token->hidden.items));
    json_object_set_new(claim, "frozen", json_from_texts(token->frozen.items));
    const char *line = json_line(arena, claim);
    const char *body = text_format(arena, PREFIX "%s", encode(arena, line, strlen(line) - 1));
    crypto_sign_detached(signature, NULL, (const unsigned char *)body, strlen(body), secret);
    sodium_memzero(secret, sizeof secret);
    return text_format(arena, "%s.%s", body, encode(arena, signature, sizeof signature));
}

static const char *copy_string(struct arena *arena, const json_t *string)
{
    return json_is_string(string) ? text_format(arena, "%s", json_string_value(string)) : NULL;
}

static struct strings copy_strings(struct arena *arena, const json_t *array)
{
    struct strings list = {0};
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *word = copy_string(arena, json_array_get(array, i));
        vector_push(arena, &list, word ? word : "");
    }
    return list;
}

static bool read_claim(struct token *token, struct arena *arena, const json_t *claim)
{
    const char *level = copy_string(arena, json_object_get(claim, "level"));
    *token = (struct token){
        .id = copy_string(arena, json_object_get(claim, "id")),
        .key = copy_string(arena, json_object_get(claim, "key")),
        .issued = json_integer_value(json_object_get(claim, "issued")),
        .expires = json_integer_value(json_object_get(claim, "expires")),
        .level = level && text_in_list(level, "L0 L1 L2 L3", ' ') ? level[1] - '0' : -1,
        .once = !json_is_false(json_object_get(claim, "once")),
        .approved = json_is_true(json_object_get(claim, "approved")),
        .tool = copy_string(arena, json_object_get(claim, "tool")),
        .grants = copy_string(arena, json_object_get(claim, "grants"))};
    token->command = copy_strings(arena, json_object_get(claim, "command"));
    token->hidden = copy_strings(arena, json_object_get(claim, "hidden"));
    token->frozen = copy_strings(arena, json_object_get(claim, "frozen"));
    bool exact = !token->tool && token->command.count > 0;
    return token->id && !token->id[strspn(token->id, "0123456789abcdef")] && token->grants &&
           token->level >= 0 && (token->tool || exact) && (exact || !token->approved) &&
           (token->approved || token->level < 3);
}

static bool refuse(const char **fault, const char *which, struct error *error, const char *why)
{
    *fault = which;
    return fail(error, "the token is %s: %s", which, why);
}

bool token_is_current(const struct token *token, struct arena *arena, struct error *error)
{
    return time(NULL) < token->expires || fail(error, "the token is expired: it ended at %s",
                                               units_moment(arena, token->expires, true));
}

static bool verify(struct token *token, struct arena *arena, const char *text,
                   const struct strings *trusted, const char **fault, struct error *error)
{
    const char *dot = strrchr(text, '.');
    size_t size = 0;
    size_t signature_size = 0;
    unsigned char key[PUBLIC_KEY_SIZE];
    bool found;
    bool shaped = text_after(text, PREFIX) && dot >= text + strlen(PREFIX);
    const char *bytes =
        shaped ? decode(arena, text + strlen(PREFIX), (size_t)(dot - text) - strlen(PREFIX), &size)
               : NULL;
    const char *signature =
        shaped ? decode(arena, dot + 1, strlen(dot + 1), &signature_size) : NULL;
    if (!shaped)
        return refuse(fault, "malformed", error, "it is no token of version 1");
    auto_json claim = bytes ? json_loadb(bytes, size, JSON_REJECT_DUPLICATES, NULL) : NULL;
    const char *id = copy_string(arena, json_object_get(claim, "key"));
    if (id && !signing_find(arena, trusted, id, key, &found, error))
        return false;
    if (id && !found)
        return refuse(fault, "forged", error, "no key that is trusted here has signed it");
    if (!id || !signature || signature_size != crypto_sign_BYTES ||
        crypto_sign_verify_detached((const unsigned char *)signature, (const unsigned char *)text,
                                    (size_t)(dot - text), key) != 0)
        return refuse(fault, "altered", error, "it does not match its signature");
    if (!read_claim(token, arena, claim))
        return refuse(fault, "malformed", error, "its claim is incomplete");
    if (token_is_current(token, arena, error))
        return true;
    *fault = "expired";
    return false;
}

bool token_is_literal(const char *given)
{
    return text_after(given, "bx") && given[2] >= '0' && given[2] <= '9' && !strchr(given, '/') &&
           !path_exists(given);
}

bool token_read(struct token *token, struct arena *arena, const char *given,
                const struct strings *trusted, const char **fault, struct error *error)
{
    bool literal = token_is_literal(given);
    struct error failure = {0};
    auto_fd file = literal ? -1 : plan_open_named(arena, given, &failure);
    const char *text = literal    ? given
                       : file < 0 ? NULL
                                  : fd_read_all(arena, file, LONGEST_TOKEN, NULL);
    /* The error does not quote the name, which may be a mistyped token. */
    int number = file < 0 ? failure.number : errno;
    if (!text)
        return refuse(fault, "malformed", error,
                      text_format(arena, "it is neither a token nor a file that can be read: %s",
                                  number == EXDEV
                                      ? "a symbolic link inside the project leads out of it"
                                      : strerror(number)));
    const bool verified =
        verify(token, arena, text_trim(arena, text, strlen(text)), trusted, fault, error);
    const char *real = literal ? NULL : path_link_target(arena, AT_FDCWD, fd_name(file).path);
    token->file = real && *real == '/' ? real : NULL;
    return verified;
}

const char *token_covers(const struct token *token, const char *const *argv, struct error *error)
{
    size_t same = 0;
    while (!token->tool && same < token->command.count && argv[same] &&
           text_equal(argv[same], token->command.items[same]))
        same++;
    if (token->tool ? text_equal(token->tool, argv[0])
                    : same == token->command.count && !argv[same])
        return NULL;
    if (same > 0)
        error_set(error, "the token is for other arguments of %.200s", argv[0]);
    else
        error_set(error, "the token is for the tool %.200s, not %.200s",
                  token->tool ? token->tool : token->command.items[0], argv[0]);
    return same > 0 ? "arguments" : "tool";
}

static const char *spent_name(const struct token *token, struct arena *arena)
{
    return text_format(arena, "%jd-%s", (intmax_t)token->expires, token->id);
}

bool token_is_spent(const struct token *token, struct arena *arena)
{
    const char *path = path_in_user_directory(
        arena, USER_STATE, path_join(arena, "bx/" SPENT_STORE, spent_name(token, arena)));
    return path && path_exists(path);
}

bool token_spend(const struct token *token, struct arena *arena, bool *reused, struct error *error)
{
    auto_fd store = store_require(arena, USER_STATE, SPENT_STORE, "spent tokens", error);
    if (store < 0)
        return false;
    /* O_EXCL lets exactly one of any racing callers create the file. */
    auto_fd mark =
        openat(store, spent_name(token, arena), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if ((*reused = mark < 0 && errno == EEXIST))
        return fail(error, "the token is reused: it was good for one run");
    if (mark < 0 || fsync(store) < 0)
        return fail_errno(error, "cannot record that the token is spent");
    auto_dir dir = dir_open(store, ".");
    for (const struct dirent *entry; dir && (entry = dir_next(dir));)
        if (strtoll(entry->d_name, NULL, 10) < time(NULL) - SPENT_RETENTION)
            unlinkat(store, entry->d_name, 0);
    return true;
}
