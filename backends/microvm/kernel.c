/* Takes a kernel and the few modules that the guest needs, from files or from a Debian package. */
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "backends/microvm/internal.h"
#include "backends/microvm/protocol.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { LARGEST_FILE = 512 << 20, DEEPEST = 8 };

/* A module that a kernel does not ship is assumed to be built in. */
static const char *const module_names[] = {"virtio_ring",    "virtio",       "virtio_mmio",
                                           "virtio_console", "netfs",        "fscache",
                                           "9pnet",          "9pnet_virtio", "9p"};

struct kernel_files {
    struct arena *arena;
    struct libarchive library;
    struct cpio_file kernel, modules[COUNT_OF(module_names)];
};

/* Returns the entry for the module with this file name, compressed or not, or NULL if the guest
 * does not need it. */
static struct cpio_file *module_slot(struct kernel_files *found, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(module_names); i++) {
        const char *rest = text_after(name, module_names[i]);
        if (rest && text_in_list(rest, ".ko .ko.xz .ko.zst .ko.gz", ' '))
            return &found->modules[i];
    }
    return NULL;
}

static bool read_entry(struct kernel_files *found, struct archive *reader, struct cpio_file *file)
{
    struct builder bytes = {.arena = found->arena};
    char chunk[65536];
    la_ssize_t got;
    while ((got = found->library.archive_read_data(reader, chunk, sizeof chunk)) > 0 &&
           bytes.length < LARGEST_FILE)
        builder_append(&bytes, chunk, (size_t)got);
    *file = (struct cpio_file){.bytes = bytes.data, .size = bytes.length};
    return got == 0;
}

static bool decompress(struct kernel_files *found, struct cpio_file *module, struct error *error)
{
    const struct libarchive *library = &found->library;
    struct archive *reader = libarchive_reader(library);
    struct archive_entry *entry;
    library->archive_read_support_format_raw(reader);
    bool readable =
        (library->archive_read_open_memory(reader, module->bytes, module->size) == ARCHIVE_OK &&
         library->archive_read_next_header(reader, &entry) == ARCHIVE_OK &&
         read_entry(found, reader, module)) ||
        fail(error, "cannot unpack a module: %s", libarchive_error(library, reader));
    library->archive_read_free(reader);
    return readable;
}

static bool read_whole(struct kernel_files *found, int file, struct cpio_file *into)
{
    return file >= 0 && (into->bytes = fd_read_all(found->arena, file, LARGEST_FILE, &into->size));
}

static void find_modules(struct kernel_files *found, int parent, const char *name, int depth)
{
    auto_dir dir = depth < DEEPEST ? dir_open(parent, name) : NULL;
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        struct cpio_file *slot = module_slot(found, entry->d_name);
        auto_fd file = slot ? openat(dirfd(dir), entry->d_name, O_RDONLY | O_CLOEXEC) : -1;
        if (slot)
            read_whole(found, file, slot);
        else if (dir_entry_is_directory(dir, entry))
            find_modules(found, dirfd(dir), entry->d_name, depth + 1);
    }
}

static bool take_from_tar(struct kernel_files *found, struct archive *tar)
{
    const struct libarchive *library = &found->library;
    struct archive_entry *entry;
    int status;
    while ((status = library->archive_read_next_header(tar, &entry)) == ARCHIVE_OK) {
        const char *path = library->archive_entry_pathname(entry);
        if (!path || !S_ISREG(library->archive_entry_mode(entry)))
            continue;
        struct cpio_file *slot = text_after(path_name(path), "vmlinuz")
                                     ? &found->kernel
                                     : module_slot(found, path_name(path));
        if (slot && !read_entry(found, tar, slot))
            return false;
    }
    return status == ARCHIVE_EOF;
}

/* A package is an ar archive, and its files are in a tar archive within that. */
static bool take_from_package(struct kernel_files *found, int package, struct error *error)
{
    const struct libarchive *library = &found->library;
    struct archive *outer = library->archive_read_new();
    struct archive *tar = libarchive_reader(library);
    struct archive_entry *entry;
    struct cpio_file data = {0};
    library->archive_read_support_format_ar(outer);
    library->archive_read_support_format_tar(tar);
    bool readable = lseek(package, 0, SEEK_SET) == 0 &&
                    library->archive_read_open_fd(outer, package, 65536) == ARCHIVE_OK;
    while (readable && !data.bytes)
        readable = library->archive_read_next_header(outer, &entry) == ARCHIVE_OK &&
                   (!text_after(library->archive_entry_pathname(entry), "data.tar") ||
                    read_entry(found, outer, &data));
    bool taken = readable &&
                 library->archive_read_open_memory(tar, data.bytes, data.size) == ARCHIVE_OK &&
                 take_from_tar(found, tar);
    if (!taken)
        error_set(error, "cannot unpack the package: %s",
                  libarchive_error(library, readable ? tar : outer));
    library->archive_read_free(tar);
    library->archive_read_free(outer);
    return taken;
}

/* Reads the release from the header of the x86 boot protocol, which an ELF kernel does not have.
 * Returns NULL if the file is not a kernel. */
static const char *release_of(const struct kernel_files *found)
{
    enum { MAGIC = 0x202, VERSION_POINTER = 0x20e, SETUP = 0x200, LONGEST = 64 };
    const unsigned char *bytes = (const unsigned char *)found->kernel.bytes;
    if (found->kernel.size < 1 << 17)
        return NULL;
    if (memcmp(bytes + MAGIC, "HdrS", 4) != 0)
        return memcmp(bytes, "\177ELF", 4) == 0 ? "of unknown release" : NULL;
    const char *version =
        found->kernel.bytes + SETUP + bytes[VERSION_POINTER] + (bytes[VERSION_POINTER + 1] << 8);
    return text_format(found->arena, "%.*s", (int)MIN(strcspn(version, " /"), LONGEST), version);
}

/* Reads a package or a kernel image. An image's modules are looked for relative to it, as in an
 * unpacked package, and then in /lib/modules. */
static bool take_from_file(struct kernel_files *found, const char *path, struct error *error)
{
    char magic[8] = "";
    auto_fd file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file >= 0 && pread(file, magic, sizeof magic - 1, 0) > 0 && text_equal(magic, "!<arch>"))
        return take_from_package(found, file, error);
    if (!read_whole(found, file, &found->kernel))
        return fail_errno(error, "cannot read %s", path);
    const char *release = release_of(found);
    const char *beside = path_parent(found->arena, path);
    const char *const roots[] = {"../lib/modules", "../usr/lib/modules", "/lib/modules"};
    for_each_in (root, roots) {
        const char *modules =
            text_format(found->arena, "%s/%s/kernel", path_join(found->arena, beside, *root),
                        release ? release : "");
        if (release && path_is_directory(modules)) {
            find_modules(found, AT_FDCWD, modules, 0);
            break;
        }
    }
    return true;
}

/* The running kernel is used if it is readable and has 9p as a module, as generic kernels do. */
static const char *take_installed(struct kernel_files *found)
{
    struct utsname host;
    struct error unused;
    const char *path =
        uname(&host) < 0 ? NULL : text_format(found->arena, "/boot/vmlinuz-%s", host.release);
    if (path && take_from_file(found, path, &unused) &&
        module_slot(found, "9pnet_virtio.ko")->bytes)
        return path;
    memset(found->modules, 0, sizeof found->modules);
    return NULL;
}

static bool find_kernel(struct vm *vm, const struct vm_request *request, struct kernel_files *found,
                        struct error *error)
{
    if (request->kernel) {
        const char *real = vm->record.source = path_real(vm->arena, request->kernel);
        return real ? take_from_file(found, real, error)
                    : fail_errno(error, "cannot read %s", request->kernel);
    }
    if ((vm->record.source = take_installed(found)))
        return true;
    struct packages packages = {0};
    bool taken = download_kernel(vm, request, &packages, error);
    vm->record.source = packages.name;
    if (taken)
        request->say("unpacking it");
    for_each (package, &packages) {
        taken = taken && take_from_package(found, *package, error);
        fd_close(package);
    }
    return taken;
}

static bool store_kernel(struct vm *vm, struct kernel_files *found, struct error *error)
{
    struct arena *arena = found->arena;
    struct cpio_files files = {0};
    struct builder digests = {.arena = arena};
    vector_push(arena, &files, {.path = MODULE_DIRECTORY});
    builder_format(&digests, "%s", store_digest(arena, found->kernel.bytes, found->kernel.size));
    for_each_in (module, found->modules) {
        if (!module->bytes)
            continue;
        if (!decompress(found, module, error))
            return false;
        module->path =
            text_format(arena, MODULE_DIRECTORY "/%s", module_names[module - found->modules]);
        vector_push(arena, &files, *module);
        builder_format(&digests, "%s", store_digest(arena, module->bytes, module->size));
    }
    const char *name = vm->record.kernel = store_digest(vm->arena, digests.data, digests.length);
    auto_fd draft = store_draft(vm->store);
    if (draft >= 0 && !cpio_write(&found->library, draft, &files, error))
        return false;
    return (draft >= 0 && store_commit(vm->store, draft, text_format(arena, "%s.modules", name)) &&
            store_put(vm->store, text_format(arena, "%s.vmlinuz", name), found->kernel.bytes,
                      found->kernel.size)) ||
           fail_errno(error, "cannot keep the kernel");
}

bool kernel_obtain(struct vm *vm, const struct vm_request *request, struct error *error)
{
    auto_arena arena = {0};
    struct kernel_files found = {.arena = &arena};
    if (!libarchive_load(&found.library, error) || !find_kernel(vm, request, &found, error))
        return false;
    vm->record.source = text_format(vm->arena, "%s", vm->record.source);
    const char *release = release_of(&found);
    if (!release) {
        error_set(error, "%s is no x86-64 Linux kernel, and no package of one", vm->record.source);
        return fail_advising(error, "name a vmlinuz or a linux-image .deb");
    }
    vm->record.release = text_format(vm->arena, "%s", release);
    request->say(text_format(&arena, "using Linux %s from %s", release, vm->record.source));
    return store_kernel(vm, &found, error);
}
