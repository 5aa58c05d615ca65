/* Writes the guest's initramfs. It is two cpio archives, the modules and then bx, which the kernel
 * unpacks one after the other. */
#include "backends/base/fd.h"
#include "backends/base/libraries.h"
#include "backends/base/path.h"
#include "backends/microvm/internal.h"
#include "backends/microvm/protocol.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { LARGEST_FILE = 512 << 20 };

bool cpio_write(const struct libarchive *library, int file, const struct cpio_files *files,
                struct error *error)
{
    struct archive *writer = library->archive_write_new();
    bool written = library->archive_write_set_format_cpio_newc(writer) == ARCHIVE_OK &&
                   library->archive_write_open_fd(writer, file) == ARCHIVE_OK;
    for_each (each, files) {
        struct archive_entry *entry = library->archive_entry_new();
        library->archive_entry_set_pathname(entry, each->path);
        library->archive_entry_set_mode(entry, (each->bytes ? S_IFREG : S_IFDIR) | 0755);
        library->archive_entry_set_size(entry, (la_int64_t)each->size);
        library->archive_entry_set_nlink(entry, 1);
        written = written && library->archive_write_header(writer, entry) == ARCHIVE_OK &&
                  (!each->bytes || library->archive_write_data(writer, each->bytes, each->size) ==
                                       (la_ssize_t)each->size);
        library->archive_entry_free(entry);
    }
    if (!written || library->archive_write_close(writer) != ARCHIVE_OK)
        written = fail(error, "cannot write the initramfs: %s", libarchive_error(library, writer));
    library->archive_write_free(writer);
    return written;
}

static void add_directories(struct arena *arena, struct cpio_files *files, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        vector_push(arena, files, {.path = text_copy(arena, path + 1, (size_t)(slash - path - 1))});
}

static bool add_file(struct arena *arena, struct cpio_files *files, const char *source,
                     const char *path, struct error *error)
{
    struct cpio_file file = {.path = path + 1};
    auto_fd fd = open(source, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !(file.bytes = fd_read_all(arena, fd, LARGEST_FILE, &file.size)))
        return fail_errno(error, "cannot read %s for the guest", source);
    add_directories(arena, files, path);
    vector_push(arena, files, file);
    return true;
}

int initramfs_build(const struct vm *vm, struct error *error)
{
    auto_arena arena = {0};
    struct cpio_files files = {0};
    struct libarchive library;
    struct own_libraries own = libraries_of_self(&arena);
    if (!libarchive_load(&library, error) ||
        !add_file(&arena, &files, "/proc/self/exe", "/init", error) ||
        (own.loader && !add_file(&arena, &files, own.loader, own.loader, error)))
        return -1;
    for_each (path, &own.libraries)
        if (!add_file(&arena, &files, *path, path_join(&arena, LIBRARY_DIRECTORY, path_name(*path)),
                      error))
            return -1;
    size_t size = 0;
    auto_fd modules = openat(vm->store, text_format(&arena, "%s.modules", vm->record.kernel),
                             O_RDONLY | O_CLOEXEC);
    const char *bytes = modules < 0 ? NULL : fd_read_all(&arena, modules, LARGEST_FILE, &size);
    auto_fd initramfs = bytes ? memfd_create("initramfs", MFD_CLOEXEC) : -1;
    if (initramfs < 0 || !fd_write_all(initramfs, bytes, size)) {
        error_set_errno(error, "cannot read the guest's modules");
        error_advise(error, "make it again with `bx vm prepare`");
        return -1;
    }
    return cpio_write(&library, initramfs, &files, error) ? fd_take(&initramfs) : -1;
}
