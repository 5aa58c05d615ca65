/* The files of an image, and their digests. */
#include "backends/base/fd.h"
#include "cli/store/images/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sodium.h>
#include <unistd.h>

enum { CHUNK = 128 << 10 };

struct hash {
    bool wide;
    crypto_hash_sha256_state narrow_state;
    crypto_hash_sha512_state wide_state;
};

static bool hash_begin(struct hash *hash, const char *digest, struct error *error)
{
    hash->wide = text_after(digest, "sha512:");
    crypto_hash_sha256_init(&hash->narrow_state);
    crypto_hash_sha512_init(&hash->wide_state);
    return hash->wide || text_after(digest, "sha256:") ||
           fail(error, "the digest %.200s is neither sha256 nor sha512", digest);
}

static void hash_add(struct hash *hash, const void *bytes, size_t length)
{
    if (hash->wide)
        crypto_hash_sha512_update(&hash->wide_state, bytes, length);
    else
        crypto_hash_sha256_update(&hash->narrow_state, bytes, length);
}

static const char *hash_end(struct hash *hash, struct arena *arena)
{
    unsigned char sum[crypto_hash_sha512_BYTES];
    char digits[2 * sizeof sum + 1];
    if (hash->wide)
        crypto_hash_sha512_final(&hash->wide_state, sum);
    else
        crypto_hash_sha256_final(&hash->narrow_state, sum);
    sodium_bin2hex(digits, sizeof digits, sum,
                   hash->wide ? crypto_hash_sha512_BYTES : crypto_hash_sha256_BYTES);
    return text_format(arena, "%s:%s", hash->wide ? "sha512" : "sha256", digits);
}

static bool hash_check(struct hash *hash, const char *path, const char *digest, struct error *error)
{
    auto_arena arena = {0};
    const char *found = hash_end(hash, &arena);
    if (text_equal(found, digest))
        return true;
    error_set(error, "%.200s does not match its digest: it is %s, not %.200s", path, found, digest);
    return fail_advising(error, "it is damaged or has been altered; fetch the image again");
}

const char *blob_sha256(struct arena *arena, const char *bytes, size_t length)
{
    struct hash hash;
    hash_begin(&hash, "sha256:", NULL);
    hash_add(&hash, bytes, length);
    return hash_end(&hash, arena);
}

static bool verify(int file, const char *path, const char *digest, struct error *error)
{
    struct hash hash;
    char chunk[65536];
    if (!hash_begin(&hash, digest, error))
        return false;
    ssize_t got;
    for (off_t at = 0; (got = pread(file, chunk, sizeof chunk, at)) > 0; at += got)
        hash_add(&hash, chunk, (size_t)got);
    return got == 0 ? hash_check(&hash, path, digest, error)
                    : fail_errno(error, "cannot read %.200s", path);
}

int blob_open(int layout, const char *path, const char *digest, struct error *error)
{
    struct stat info;
    /* `docker save` stores a repeated layer as a link. */
    auto_fd file = fd_open(layout, path, O_RDONLY | O_NONBLOCK | O_NOCTTY,
                           RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS);
    if (file < 0 || fstat(file, &info) < 0)
        error_set_errno(error, "cannot read %.200s", path);
    else if (!S_ISREG(info.st_mode))
        error_set(error, "%.200s is not a file", path);
    else if (!digest || verify(file, path, digest, error))
        return fd_take(&file);
    return -1;
}

/* One libarchive reader decompresses a layer. Its output is hashed, and passed to a second reader
 * that parses the tar format. */
struct hashed_stream {
    struct libarchive library;
    struct archive *raw;
    struct hash hash;
    char *buffer;
};

static la_ssize_t read_and_hash(struct archive *tar, void *context, const void **bytes)
{
    struct hashed_stream *stream = context;
    la_ssize_t got = stream->library.archive_read_data(stream->raw, stream->buffer, CHUNK);
    if (got < 0)
        stream->library.archive_set_error(tar, EIO, "%s",
                                          libarchive_error(&stream->library, stream->raw));
    else
        hash_add(&stream->hash, stream->buffer, (size_t)got);
    *bytes = stream->buffer;
    return got;
}

static bool extract_and_hash(struct hashed_stream *stream, struct archive *tar, int file,
                             struct archive_limits *limits, struct sink *sink, struct error *error)
{
    const struct libarchive *library = &stream->library;
    struct archive_entry *entry;
    const void *unused;
    library->archive_read_support_format_raw(stream->raw);
    library->archive_read_support_format_tar(tar);
    if (library->archive_read_open_fd(stream->raw, file, CHUNK) != ARCHIVE_OK ||
        library->archive_read_next_header(stream->raw, &entry) != ARCHIVE_OK)
        return fail(error, "%s", libarchive_error(library, stream->raw));
    if (library->archive_read_open(tar, stream, NULL, read_and_hash, NULL) != ARCHIVE_OK)
        return fail(error, "%s", libarchive_error(library, tar));
    if (!archive_extract(library, tar, limits, sink, error))
        return false;
    /* The digest covers the padding after the last entry. */
    la_ssize_t got = 1;
    for (int chunks = 0; chunks < 64 && got > 0; chunks++)
        got = read_and_hash(tar, stream, &unused);
    return got == 0 ||
           fail(error, "%s",
                got < 0 ? libarchive_error(library, tar) : "over 8Mi follow its last entry");
}

bool blob_extract(int layout, const struct blob *blob, struct archive_limits *limits,
                  struct sink *sink, struct error *error)
{
    auto_arena arena = {0};
    struct hashed_stream stream = {.buffer = arena_alloc(&arena, CHUNK)};
    auto_fd file = blob_open(layout, blob->path, blob->digest, error);
    if (file < 0 || !hash_begin(&stream.hash, blob->diff_id, error) ||
        !libarchive_load(&stream.library, error))
        return false;
    stream.raw = libarchive_reader(&stream.library);
    struct archive *tar = stream.library.archive_read_new();
    bool extracted = extract_and_hash(&stream, tar, file, limits, sink, error);
    stream.library.archive_read_free(tar);
    stream.library.archive_read_free(stream.raw);
    return extracted && hash_check(&stream.hash, blob->path, blob->diff_id, error);
}
