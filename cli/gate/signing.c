/* Makes and loads the signing key, and finds the public keys that tokens are checked against. */
#include "backends/base/base64.h"
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "cli/gate/token.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define PUBLIC_PREFIX "bx-public-1:"
#define SECRET_PREFIX "bx-signing-1:"
#define SIGNING "signing"

enum { LARGEST_FILE = 1 << 20 };

static const char *id_of(struct arena *arena, const unsigned char *key)
{
    return text_format(arena, "%.16s", store_digest(arena, key, PUBLIC_KEY_SIZE));
}

static bool decode(struct arena *arena, const char *line, const char *prefix, unsigned char *into)
{
    const char *encoded = text_after(line, prefix);
    size_t size = 0;
    const char *bytes =
        encoded ? base64_decode(arena, encoded, strcspn(encoded, " \r\n"), &size) : NULL;
    return bytes && size == PUBLIC_KEY_SIZE && memcpy(into, bytes, size);
}

const char *signing_generate(struct arena *arena, bool retire_old, struct error *error)
{
    unsigned char seed[crypto_sign_SEEDBYTES];
    unsigned char key[PUBLIC_KEY_SIZE];
    unsigned char secret[SECRET_KEY_SIZE];
    auto_fd store = store_require(arena, USER_CONFIG, "keys", "keys", error);
    if (store < 0)
        return NULL;
    randombytes_buf(seed, sizeof seed);
    crypto_sign_seed_keypair(key, secret, seed);
    const char *public = text_format(arena, PUBLIC_PREFIX "%s\n",
                                     base64_encode(arena, (const char *)key, sizeof key));
    const char *private = text_format(arena, SECRET_PREFIX "%s\n",
                                      base64_encode(arena, (const char *)seed, sizeof seed));
    const char *name = text_format(arena, "%s.pub", id_of(arena, key));
    /* The key's file is made private only after it is written, so the directory is made private
     * first. */
    if (fchmod(store, 0700) < 0 || !store_put(store, name, public, strlen(public)) ||
        !store_put(store, SIGNING, private, strlen(private)) ||
        fchmodat(store, SIGNING, 0600, 0) < 0) {
        error_set_errno(error, "cannot keep the key");
        return NULL;
    }
    auto_dir dir = retire_old ? dir_open(store, ".") : NULL;
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        if (text_ends_with(entry->d_name, ".pub") && !text_equal(entry->d_name, name) &&
            unlinkat(store, entry->d_name, 0) < 0) {
            error_set_errno(error, "cannot retire %s", entry->d_name);
            return NULL;
        }
    }
    return public;
}

bool signing_load(struct arena *arena, unsigned char *secret, const char **id, struct error *error)
{
    unsigned char seed[crypto_sign_SEEDBYTES];
    unsigned char key[PUBLIC_KEY_SIZE];
    const char *path = path_in_user_directory(arena, USER_CONFIG, "bx/keys/" SIGNING);
    const char *text = path ? file_read(arena, AT_FDCWD, path, LARGEST_FILE) : NULL;
    if (!text || !decode(arena, text, SECRET_PREFIX, seed)) {
        error_set(error, text ? "the signing key is damaged, or is a later release's"
                              : "there is no signing key");
        return fail_advising(error, "make one with `bx token keygen`");
    }
    crypto_sign_seed_keypair(key, secret, seed);
    *id = id_of(arena, key);
    return true;
}

/* `source` is a key, a file with one on each line, or a directory of NAME.pub files. */
static bool read_key_lines(struct arena *arena, const char *source, struct strings *lines)
{
    const char *path = text_after(source, PUBLIC_PREFIX) ? NULL : path_expand_home(arena, source);
    auto_dir dir = path ? opendir(path) : NULL;
    for (const struct dirent *entry; dir && (entry = dir_next(dir));)
        if (text_ends_with(entry->d_name, ".pub") && !dir_entry_is_directory(dir, entry))
            read_key_lines(arena, text_format(arena, "%s/%s", path, entry->d_name), lines);
    const char *text = dir ? "" : path ? file_read(arena, AT_FDCWD, path, LARGEST_FILE) : source;
    struct strings each = text_split(arena, text ? text : "", "\n");
    for_each (line, &each)
        vector_push(arena, lines, *line);
    return text != NULL;
}

bool signing_find(struct arena *arena, const struct strings *trusted, const char *id,
                  unsigned char *key, bool *found, struct error *error)
{
    struct strings lines = {0};
    const char *own = path_in_user_directory(arena, USER_CONFIG, "bx/keys");
    for_each (source, trusted) {
        /* Errors name the item by its number, since the caller may not be allowed to read the
         * ceiling. */
        ptrdiff_t number = source - trusted->items + 1;
        if (!text_after(*source, PUBLIC_PREFIX) && !strchr("/~", **source))
            return fail(error, "gate.keys: item %td is neither a key nor an absolute path", number);
        if (!read_key_lines(arena, *source, &lines))
            return fail_errno(error, "gate.keys: cannot read item %td", number);
    }
    if (trusted->count == 0) {
        read_key_lines(arena, "/etc/bx/keys", &lines);
        read_key_lines(arena, own ? own : PUBLIC_PREFIX, &lines);
    }
    *found = false;
    for_each (line, &lines)
        *found = *found ||
                 (decode(arena, *line, PUBLIC_PREFIX, key) && text_equal(id_of(arena, key), id));
    return true;
}
