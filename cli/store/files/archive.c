/* Archives as a source, and tar as a sink. */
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

struct pouring {
    const struct libarchive *library;
    struct archive *reader;
    uint64_t left; /* of the size that the entry claimed, or of the limit if it claimed none */
    bool damaged, too_large;
};

static ssize_t read_entry(void *source, void *into, size_t size)
{
    struct pouring *pouring = source;
    la_ssize_t got = pouring->library->archive_read_data(pouring->reader, into, size);
    pouring->damaged = got < 0;
    pouring->too_large = got > 0 && (uint64_t)got > pouring->left;
    errno = EIO;
    if (pouring->damaged || pouring->too_large)
        return -1;
    pouring->left -= (uint64_t)got;
    return got;
}

static bool pour_entry(struct pouring *pouring, struct archive_entry *entry,
                       struct archive_limits *limits, struct sink *sink, struct error *error)
{
    const struct libarchive *library = pouring->library;
    struct item item = {.path = library->archive_entry_pathname(entry),
                        .mode = library->archive_entry_mode(entry),
                        .size = (uint64_t)library->archive_entry_size(entry),
                        .mtime.tv_sec = library->archive_entry_mtime(entry),
                        .link = library->archive_entry_symlink(entry),
                        .same_as = library->archive_entry_hardlink(entry),
                        .read = read_entry,
                        .source = pouring};
    if (!item.path || (S_ISLNK(item.mode) && !item.link && !item.same_as))
        return fail(error, "it has an entry whose name cannot be read");
    pouring->left = limits->bytes;
    bool too_many = limits->entries-- == 0;
    pouring->too_large = item.size > limits->bytes;
    if (!too_many && !pouring->too_large && sink->take(sink, &item, error)) {
        /* What a sink passes over is unpacked all the same. */
        limits->bytes =
            pouring->left < limits->bytes - item.size ? pouring->left : limits->bytes - item.size;
        return true;
    }
    if (pouring->damaged)
        return fail(error, "%.300s: %s", item.path, libarchive_error(library, pouring->reader));
    if (too_many || pouring->too_large) {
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

bool archive_pour(const struct libarchive *library, struct archive *reader,
                  struct archive_limits *limits, struct sink *sink, struct error *error)
{
    in_utf8;
    struct pouring pouring = {.library = library, .reader = reader};
    struct archive_entry *entry;
    for (int status; (status = library->archive_read_next_header(reader, &entry)) != ARCHIVE_EOF;) {
        /* A warning is about a name that stays as its bytes are. */
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return fail(error, "%s", libarchive_error(library, reader));
        if (!pour_entry(&pouring, entry, limits, sink, error))
            return false;
    }
    return true;
}

bool archive_pour_from(int file, struct archive_limits *limits, struct sink *sink,
                       struct error *error)
{
    struct libarchive library;
    if (!libarchive_load(&library, error))
        return false;
    struct archive *reader = libarchive_reader(&library);
    library.archive_read_support_format_tar(reader);
    library.archive_read_support_format_zip(reader);
    bool poured =
        library.archive_read_open_fd(reader, file, 128 * KIB) == ARCHIVE_OK
            ? archive_pour(&library, reader, limits, sink, error)
            : fail(error, "it is no tar or zip archive: %s", libarchive_error(&library, reader));
    library.archive_read_free(reader);
    return poured;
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
