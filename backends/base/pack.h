/* Passes a struct and some lists of strings to another process of the same build of bx, in an
 * anonymous file. No text is ever quoted, so any bytes but NUL arrive as they are. */
#pragma once

#include "backends/base/text.h"

enum { PACK_LISTS = 6, LARGEST_PACK = 64 << 20 };

struct pack {
    void *header; /* a struct without pointers */
    size_t header_size;
    const void *blob; /* any further bytes; aligned as `header` is */
    size_t blob_size;
    struct strings *lists[PACK_LISTS]; /* unused ones are NULL */
};

/* A pack as it travels. */
struct packed {
    int file;
    size_t size;
};

/* On failure `file` is -1, and errno is set. */
struct packed pack_write(const struct pack *pack, struct arena *arena);
/* Makes the same of bytes that pack_read has returned. */
struct packed pack_from_bytes(const char *bytes, size_t size);
/* Returns the bytes with a NUL after them, or NULL. */
const char *pack_read(struct packed packed, struct arena *arena);
/* Fills in the header, the blob and the lists, which must be empty. `bytes` must be aligned, be
 * followed by a NUL, and outlive the result. */
bool pack_parse(struct pack *pack, const char *bytes, size_t size, struct arena *arena);
