/* Base64 with padding, by libsodium. */
#pragma once

#include "backends/base/arena.h"

#include <sodium.h>

static inline const char *base64_encode(struct arena *arena, const char *bytes, size_t length)
{
    size_t size = sodium_base64_encoded_len(length, sodium_base64_VARIANT_ORIGINAL);
    return sodium_bin2base64(arena_alloc(arena, size), size, (const unsigned char *)bytes, length,
                             sodium_base64_VARIANT_ORIGINAL);
}

/* Returns the decoded bytes followed by a NUL, or NULL if the text is not base64. */
static inline char *base64_decode(struct arena *arena, const char *text, size_t length,
                                  size_t *size)
{
    char *bytes = arena_alloc(arena, length + 1);
    return sodium_base642bin((unsigned char *)bytes, length, text, length, NULL, size, NULL,
                             sodium_base64_VARIANT_ORIGINAL) == 0
               ? bytes
               : NULL;
}
