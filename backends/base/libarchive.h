/* libarchive is loaded on first use, since linking it would add 3 ms to every start. */
#pragma once

#include "backends/base/error.h"

#include <archive.h>
#include <archive_entry.h>

/* clang-format off */
#define LIBARCHIVE_FUNCTIONS(X)                                                                    \
    X(error_string) X(format) X(set_error)                                                         \
    X(read_new) X(read_free) X(read_open) X(read_open_memory) X(read_open_fd) X(read_next_header) X(read_data)         \
    X(read_support_filter_gzip) X(read_support_filter_xz) X(read_support_filter_zstd)              \
    X(read_support_filter_bzip2) X(read_support_format_ar) X(read_support_format_tar)              \
    X(read_support_format_zip) X(read_support_format_raw) X(read_support_format_empty)             \
    X(write_new) X(write_free) X(write_close) X(write_open_fd) X(write_header) X(write_data)       \
    X(write_set_format_cpio_newc) X(write_set_format_pax_restricted) X(write_add_filter_gzip)      \
    X(entry_new) X(entry_free) X(entry_pathname) X(entry_set_pathname) X(entry_mode)               \
    X(entry_set_mode) X(entry_size) X(entry_set_size) X(entry_symlink) X(entry_set_symlink)        \
    X(entry_hardlink) X(entry_mtime) X(entry_set_mtime) X(entry_set_nlink)
/* clang-format on */

/* A pointer to each function, with the same name as the function. */
struct libarchive {
#define AS_MEMBER(name) __typeof__(archive_##name) *archive_##name;
    LIBARCHIVE_FUNCTIONS(AS_MEMBER)
#undef AS_MEMBER
};

bool libarchive_load(struct libarchive *library, struct error *error);
/* Returns a reader that decompresses gzip, bzip2, xz and zstd. The caller enables the formats. */
struct archive *libarchive_reader(const struct libarchive *library);
/* Returns libarchive's message for the last failure on `archive`. */
const char *libarchive_error(const struct libarchive *library, struct archive *archive);
