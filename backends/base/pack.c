/* The bytes are the sizes, the header, the blob, and then NUL-terminated strings. */
#include "backends/base/pack.h"

#include "backends/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

struct sizes {
    size_t blob, lists[PACK_LISTS];
};

/* `ulimit -f` applies to an anonymous file too, and not to a pipe. */
static int filled_pipe(const char *bytes, size_t size)
{
    int ends[2];
    if (size > INT_MAX || pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    auto_fd reading = ends[0];
    auto_fd writing = ends[1];
    return fcntl(writing, F_SETPIPE_SZ, (int)size) >= 0 && fd_write_all(writing, bytes, size)
               ? fd_take(&reading)
               : -1;
}

struct packed pack_from_bytes(const char *bytes, size_t size)
{
    auto_fd file = memfd_create("pack", MFD_CLOEXEC);
    if (file >= 0 && fd_write_all(file, bytes, size))
        return (struct packed){fd_take(&file), size};
    return (struct packed){errno == EFBIG ? filled_pipe(bytes, size) : -1, size};
}

struct packed pack_write(const struct pack *pack, struct arena *arena)
{
    struct sizes sizes = {.blob = pack->blob_size};
    struct builder bytes = {.arena = arena};
    for (size_t i = 0; i < PACK_LISTS && pack->lists[i]; i++)
        sizes.lists[i] = pack->lists[i]->count;
    builder_append(&bytes, (const char *)&sizes, sizeof sizes);
    builder_append(&bytes, pack->header, pack->header_size);
    if (pack->blob)
        builder_append(&bytes, pack->blob, pack->blob_size);
    for (size_t i = 0; i < PACK_LISTS && pack->lists[i]; i++)
        for_each (text, pack->lists[i])
            builder_append(&bytes, *text, strlen(*text) + 1);
    return pack_from_bytes(bytes.data, bytes.length);
}

const char *pack_read(struct packed packed, struct arena *arena)
{
    if (packed.size > LARGEST_PACK)
        return NULL;
    char *bytes = arena_alloc(arena, packed.size + 1);
    ssize_t got = pread(packed.file, bytes, packed.size, 0);
    if (got < 0 && errno == ESPIPE)
        got = read(packed.file, bytes, packed.size);
    return got == (ssize_t)packed.size ? bytes : NULL;
}

bool pack_parse(struct pack *pack, const char *bytes, size_t size, struct arena *arena)
{
    struct sizes sizes;
    size_t fixed = sizeof sizes + pack->header_size;
    if (!bytes || size < fixed)
        return false;
    memcpy(&sizes, bytes, sizeof sizes);
    memcpy(pack->header, bytes + sizeof sizes, pack->header_size);
    if (sizes.blob > size - fixed)
        return false;
    pack->blob = bytes + fixed;
    pack->blob_size = sizes.blob;
    const char *at = bytes + fixed + sizes.blob;
    for (size_t i = 0; i < PACK_LISTS && pack->lists[i]; i++) {
        for (; pack->lists[i]->count < sizes.lists[i]; at += strlen(at) + 1) {
            if (at >= bytes + size)
                return false;
            vector_push(arena, pack->lists[i], at);
        }
    }
    return true;
}
