/* bx image import. An archive is first unpacked as if it were a root file system. If it turns out
 * to hold an image's layers instead, those are then unpacked into a second root. */
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "backends/base/tree.h"
#include "backends/base/units.h"
#include "cli/store/images/internal.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum { MOST_ENTRIES = 2000000 };

struct importer {
    struct catalog catalog;
    const struct import *import;
    struct image *image;
    const char *draft; /* the name of the root being made */
    int root;
};

static bool begin_root(struct importer *importer, struct error *error)
{
    importer->root =
        store_draft_directory(importer->catalog.arena, importer->catalog.roots, &importer->draft);
    return (importer->root >= 0 && fchmod(importer->root, 0755) == 0) ||
           fail_errno(error, "cannot make a directory for it");
}

static struct archive_limits limits_of(const struct importer *importer)
{
    return (struct archive_limits){
        importer->import->most_bytes, MOST_ENTRIES,
        "an image has at most 2,000,000 entries, and the size that --max-size gives"};
}

static void announce(const struct importer *importer, struct layer_unpacker *unpacker,
                     const char *step)
{
    importer->import->say(step);
    unpacker->label = isatty(STDERR_FILENO) ? "unpacked" : NULL;
}

static bool unpack_archive(struct importer *importer, int file, struct error *error)
{
    struct archive_limits limits = limits_of(importer);
    if (!begin_root(importer, error))
        return false;
    struct layer_unpacker unpacker = layer_unpacker_for(&importer->catalog, importer->root, false);
    announce(importer, &unpacker,
             text_format(importer->catalog.arena, "reading %s", importer->import->file));
    bool unpacked = archive_extract_fd(file, &limits, &unpacker.sink, error);
    layer_unpacker_end(&unpacker);
    importer->image->bytes = unpacker.bytes;
    importer->image->layers = 1;
    return unpacked;
}

static bool unpack_layers(struct importer *importer, int layout, struct error *error)
{
    struct arena *arena = importer->catalog.arena;
    struct archive_limits limits = limits_of(importer);
    struct manifest manifest;
    if (!manifest_read(arena, layout, &manifest, importer->image, error) ||
        !begin_root(importer, error))
        return false;
    struct layer_unpacker unpacker = layer_unpacker_for(&importer->catalog, importer->root, true);
    for (size_t i = 0; i < manifest.layers.count; i++) {
        const char *step = text_format(arena, "layer %zu of %zu", i + 1, manifest.layers.count);
        announce(importer, &unpacker, step);
        bool unpacked =
            blob_extract(layout, &manifest.layers.items[i], &limits, &unpacker.sink, error);
        layer_unpacker_end(&unpacker);
        if (!unpacked)
            return fail_within(error, "%s", step);
    }
    importer->image->bytes = unpacker.bytes;
    importer->image->layers = manifest.layers.count;
    return true;
}

/* Makes the absolute links on the way to bx's mount points relative. runsc resolves its mounts from
 * outside the root, where only a relative link leads to the same place. */
static bool make_links_relative(const struct importer *importer)
{
    struct arena *arena = importer->catalog.arena;
    const char *const paths[] = {"home", "var", "var/tmp"};
    for_each_in (path, paths) {
        const char *name = path_name(*path);
        auto_fd parent = fd_open_beneath(importer->root, path_parent(arena, *path), O_PATH);
        const char *link = parent < 0 ? NULL : path_link_target(arena, parent, name);
        if (link && *link == '/' &&
            (unlinkat(parent, name, 0) < 0 ||
             symlinkat(text_format(arena, "%s%s", name == *path ? "." : "..", link), parent, name) <
                 0))
            return false;
    }
    return true;
}

/* Removes the directories that the sandbox provides itself, and gives the root its final name. */
static bool finish_root(struct importer *importer, struct error *error)
{
    const char *const replaced[] = {"dev", "proc", "sys", "tmp", "work", ".bx"};
    for_each_in (name, replaced)
        if (!tree_remove(importer->root, *name))
            return fail_errno(error, "cannot remove its /%s", *name);
    if (!make_links_relative(importer))
        return fail_errno(error, "cannot keep it");
    auto_dir dir = dir_open(importer->root, ".");
    if (!dir || !dir_next(dir))
        return fail(error, "it holds no files");
    importer->image->root = text_unique_id(importer->catalog.arena);
    importer->image->imported = time(NULL);
    const int roots = importer->catalog.roots;
    return (renameat(roots, importer->draft, roots, importer->image->root) == 0 &&
            flock(importer->root, LOCK_UN) == 0) ||
           fail_errno(error, "cannot keep it");
}

static bool build(struct importer *importer, struct error *error)
{
    const char *name = importer->import->file;
    struct stat info;
    auto_fd file = text_equal(name, "-") ? fcntl(0, F_DUPFD_CLOEXEC, 3)
                                         : open(name, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, &info) < 0)
        return fail_errno(error, "cannot read it");
    if (S_ISDIR(info.st_mode) && !is_image_layout(file)) {
        error_set(error, "it is a directory, and no OCI layout");
        return fail_advising(error,
                             "for a root file system: tar -C DIR -c . | bx image import - NAME");
    }
    if (!S_ISDIR(info.st_mode)) {
        if (!unpack_archive(importer, file, error))
            return false;
        if (!is_image_layout(importer->root))
            return true;
        fd_close(&file);
        file = fd_take(&importer->root);
    }
    return unpack_layers(importer, file, error);
}

bool image_import(struct arena *arena, const struct import *import, struct image *image,
                  struct error *error)
{
    struct importer importer = {.import = import, .image = image, .root = -1};
    if (!image_check_name(image->name, error))
        return false;
    bool imported = catalog_open(&importer.catalog, arena, error) && build(&importer, error) &&
                    finish_root(&importer, error) && catalog_add(&importer.catalog, image, error);
    fd_close(&importer.root);
    catalog_close(&importer.catalog);
    return imported || fail_within(error, "cannot import %s", import->file);
}
