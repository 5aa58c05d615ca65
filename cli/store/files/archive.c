/* Reads items from an archive, and writes items to a tar file. */
#include "backends/base/units.h"
#include "cli/store/files/item.h"

#include <errno.h>
#include <locale.h>

bool archive_is_named(const char *name, const char *suffixes)
{
    for (const char *dot = name; *dot && (dot = strchr(dot + 1, '.'));)
        if (text_in_list(dot, suffixes, ' '))
            return true;
    return false;
}

struct extraction {
    const struct libarchive *library;
    struct archive *reader;
    uint64_t left; /* of the size that the entry claimed, or of the limit if it claimed none */
    bool damaged, too_large;
};

static ssize_t read_entry(void *source, void *into, size_t size)
{
    struct extraction *extraction = source;
    la_ssize_t got = extraction->library->archive_read_data(extraction->reader, into, size);
    extraction->damaged = got < 0;
    extraction->too_large = got > 0 && (uint64_t)got > extraction->left;
    errno = EIO;
    if (extraction->damaged || extraction->too_large)
        return -1;
    extraction->left -= (uint64_t)got;
    return got;
}

static bool extract_entry(struct extraction *extraction, struct archive_entry *entry,
                          struct archive_limits *limits, struct sink *sink, struct error *error)
{
    const struct libarchive *library = extraction->library;
    struct item item = {.path = library->archive_entry_pathname(entry),
                        .mode = library->archive_entry_mode(entry),
                        .size = (uint64_t)library->archive_entry_size(entry),
                        .mtime.tv_sec = library->archive_entry_mtime(entry),
                        .link = library->archive_entry_symlink(entry),
                        .hard_link = library->archive_entry_hardlink(entry),
                        .read = read_entry,
                        .source = extraction};
    if (!item.path || (S_ISLNK(item.mode) && !item.link && !item.hard_link))
        return fail(error, "it has an entry whose name cannot be read");
    extraction->left = limits->bytes;
    bool too_many = limits->entries-- == 0;
    extraction->too_large = item.size > limits->bytes;
    if (!too_many && !extraction->too_large && sink->take(sink, &item, error)) {
        /* An entry that the sink skips is decompressed anyway, so it counts against the limit. */
        limits->bytes = extraction->left < limits->bytes - item.size ? extraction->left
                                                                     : limits->bytes - item.size;
        return true;
    }
    if (extraction->damaged)
        return fail(error, "%.300s: %s", item.path, libarchive_error(library, extraction->reader));
    if (too_many || extraction->too_large) {
        error_set(error, "%.300s is past the limit on %s", item.path,
                  too_many ? "entries" : "size");
        error_advise(error, "%s", limits->remedy);
    }
    return false;
}

/* libarchive converts names to the locale's encoding, and drops those that the C locale lacks. */
static locale_t use_utf8(void)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    if (utf8)
        uselocale(utf8);
    return utf8;
}

static void restore_locale(locale_t *utf8)
{
    uselocale(LC_GLOBAL_LOCALE);
    if (*utf8)
        freelocale(*utf8);
}

#define in_utf8 __attribute__((cleanup(restore_locale), unused)) locale_t utf8 = use_utf8()

bool archive_extract(const struct libarchive *library, struct archive *reader,
                     struct archive_limits *limits, struct sink *sink, struct error *error)
{
    in_utf8;
    struct extraction extraction = {.library = library, .reader = reader};
    struct archive_entry *entry;
    for (int status; (status = library->archive_read_next_header(reader, &entry)) != ARCHIVE_EOF;) {
        /* A warning only means that a name could not be converted, and keeps its bytes. */
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return fail(error, "%s", libarchive_error(library, reader));
        if (!extract_entry(&extraction, entry, limits, sink, error))
            return false;
    }
    return true;
}

bool archive_extract_fd(int file, struct archive_limits *limits, struct sink *sink,
                        struct error *error)
{
    struct libarchive library;
    if (!libarchive_load(&library, error))
        return false;
    struct archive *reader = libarchive_reader(&library);
    library.archive_read_support_format_tar(reader);
    library.archive_read_support_format_zip(reader);
    bool extracted =
        library.archive_read_open_fd(reader, file, 128 * KIB) == ARCHIVE_OK
            ? archive_extract(&library, reader, limits, sink, error)
            : fail(error, "it is no tar or zip archive: %s", libarchive_error(&library, reader));
    library.archive_read_free(reader);
    return extracted;
}

static bool add_to_tar(struct sink *sink, const struct item *item, struct error *error)
{
    in_utf8;
    struct tar_sink *tar = (struct tar_sink *)sink;
    const struct libarchive *library = &tar->library;
    struct archive_entry *entry = library->archive_entry_new();
    library->archive_entry_set_pathname(entry, item->path);
    library->archive_entry_set_mode(entry, item->mode & (S_IFMT | 0777));
    library->archive_entry_set_size(entry, (la_int64_t)item->size);
    library->archive_entry_set_mtime(entry, item->mtime.tv_sec, 0);
    library->archive_entry_set_symlink(entry, item->link);
    bool written = library->archive_write_header(tar->writer, entry) >= ARCHIVE_WARN;
    library->archive_entry_free(entry);
    char chunk[65536];
    for (ssize_t got;
         written && item->size > 0 && (got = item->read(item->source, chunk, sizeof chunk)) != 0;) {
        if (got < 0)
            return fail_errno(error, "cannot read %s", item->path);
        written = library->archive_write_data(tar->writer, chunk, (size_t)got) == got;
    }
    return written ||
           fail(error, "cannot write %s: %s", item->path, libarchive_error(library, tar->writer));
}

bool tar_sink_open(struct tar_sink *tar, int file, bool gzip, struct error *error)
{
    const struct libarchive *library = &tar->library;
    if (!libarchive_load(&tar->library, error))
        return false;
    tar->sink.take = add_to_tar;
    tar->writer = library->archive_write_new();
    if (library->archive_write_set_format_pax_restricted(tar->writer) == ARCHIVE_OK &&
        (!gzip || library->archive_write_add_filter_gzip(tar->writer) == ARCHIVE_OK) &&
        library->archive_write_open_fd(tar->writer, file) == ARCHIVE_OK)
        return true;
    error_set(error, "%s", libarchive_error(library, tar->writer));
    library->archive_write_free(tar->writer);
    return false;
}

bool tar_sink_close(struct tar_sink *tar, struct error *error)
{
    bool closed = tar->library.archive_write_close(tar->writer) == ARCHIVE_OK ||
                  fail(error, "%s", libarchive_error(&tar->library, tar->writer));
    tar->library.archive_write_free(tar->writer);
    return closed;
}
