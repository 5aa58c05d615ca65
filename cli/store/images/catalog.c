/* Records the names of images, and removes the data that no name refers to. */
#include "backends/base/fd.h"
#include "backends/base/json.h"
#include "backends/base/store.h"
#include "cli/store/images/internal.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/@"

enum { RECORD_VERSION = 1, LARGEST_RECORD = 8 << 20, LONGEST_NAME = 200 };

bool image_check_name(const char *name, struct error *error)
{
    if (isalnum((unsigned char)*name) && !name[strspn(name, NAME_LETTERS)] &&
        strlen(name) <= LONGEST_NAME && strcasecmp(name, "none") != 0)
        return true;
    return fail(
        error,
        "'%.200s' cannot name an image: it must start with a letter or a digit, go on with up to "
        "%d of those and . _ - : / @, and not be 'none'",
        name, LONGEST_NAME);
}

/* The suffix keeps a record from being mistaken for a temporary file of store_put. */
static const char *file_of(struct arena *arena, const char *name)
{
    char *file = text_format(arena, "%s.json", name);
    for (char *slash = file; (slash = strchr(slash, '/'));)
        *slash = '%';
    return file;
}

static bool read_record(struct arena *arena, int names, const char *file, struct image *image)
{
    const char *text = file_read(arena, names, file, LARGEST_RECORD);
    json_t *json = text ? json_loads(text, 0, NULL) : NULL;
    json_t *environment = NULL;
    json_t *variable;
    json_int_t numbers[4] = {0};
    const char *texts[3] = {0};
    size_t index;
    bool whole =
        json_unpack(json, "{sI ss ss s?s so sI sI sI}", "version", &numbers[0], "name", &texts[0],
                    "root", &texts[1], "digest", &texts[2], "environment", &environment, "bytes",
                    &numbers[1], "layers", &numbers[2], "imported", &numbers[3]) == 0 &&
        numbers[0] == RECORD_VERSION;
    if (whole) {
        *image = (struct image){text_format(arena, "%s", texts[0]),
                                text_format(arena, "%s", texts[1]),
                                texts[2] ? text_format(arena, "%s", texts[2]) : NULL,
                                {0},
                                (uint64_t)numbers[1],
                                (uint64_t)numbers[2],
                                numbers[3]};
        json_array_foreach(environment, index, variable) if (json_is_string(variable)) vector_push(
            arena, &image->environment, text_format(arena, "%s", json_string_value(variable)));
    }
    json_decref(json);
    return whole;
}

/* Returns whether every record could be read. */
static bool read_all(struct arena *arena, int names, struct images *images)
{
    bool all = true;
    auto_dir dir = dir_open(names, ".");
    struct strings files = dir ? dir_sorted_names(arena, dir) : (struct strings){0};
    for_each (file, &files) {
        struct image image;
        if (!text_ends_with(*file, ".json"))
            continue;
        if (read_record(arena, names, *file, &image))
            vector_push(arena, images, image);
        else
            all = false;
    }
    return all && dir;
}

/* Opens names/. If nothing has been imported, it creates no directory and `*names` stays -1. */
static bool open_names(struct arena *arena, int *names, struct error *error)
{
    const char *path = path_in_user_directory(arena, USER_DATA, "bx/" IMAGE_STORE "/names");
    return !path || !path_exists(path) ||
           (*names = store_require(arena, USER_DATA, IMAGE_STORE "/names", "images", error)) >= 0;
}

bool image_list(struct arena *arena, struct images *images, struct error *error)
{
    auto_fd names = -1;
    *images = (struct images){0};
    if (!open_names(arena, &names, error))
        return false;
    read_all(arena, names, images);
    return true;
}

static bool refuse_unknown(struct arena *arena, const char *name, struct error *error)
{
    struct images images;
    struct strings names = {0};
    image_list(arena, &images, error);
    for_each (image, &images)
        vector_push(arena, &names, image->name);
    error_set(error, "there is no image '%s'%s", name,
              names.count ? text_format(arena, "; did you mean '%s'?", text_nearest(name, &names))
                          : "");
    return fail_advising(error, "bx downloads none; import one with: bx image import FILE %s",
                         name);
}

int image_open(struct arena *arena, struct policy *policy, struct error *error)
{
    struct image image;
    auto_fd names = -1;
    if (!image_check_name(policy->image, error) || !open_names(arena, &names, error))
        return -1;
    /* Between reading the record and locking the root, an import may reuse the name and remove the
     * root. */
    for (int attempt = 0; attempt < 3; attempt++) {
        const char *file = file_of(arena, policy->image);
        if (names < 0 || faccessat(names, file, F_OK, 0) < 0) {
            refuse_unknown(arena, policy->image, error);
            return -1;
        }
        if (!read_record(arena, names, file, &image))
            break;
        const char *relative = text_format(arena, "../roots/%s", image.root);
        auto_fd root = openat(names, relative, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (root < 0 || flock(root, LOCK_SH) < 0 || faccessat(names, relative, F_OK, 0) < 0)
            continue;
        policy->image_root = path_link_target(arena, AT_FDCWD, fd_name(root).path);
        policy->image_environment = image.environment;
        return fd_take(&root);
    }
    error_set(error, "the image %s is damaged, or is a later release's", policy->image);
    error_advise(error, "import it again");
    return -1;
}

bool catalog_open(struct catalog *catalog, struct arena *arena, struct error *error)
{
    *catalog = (struct catalog){arena, -1, -1, -1, -1};
    if ((catalog->top = store_require(arena, USER_DATA, IMAGE_STORE, "images", error)) < 0)
        return false;
    if (flock(catalog->top, LOCK_EX) < 0)
        return fail_errno(error, "cannot lock the images");
    return (catalog->objects =
                store_require(arena, USER_DATA, IMAGE_STORE "/objects", "images", error)) >= 0 &&
           (catalog->roots =
                store_require(arena, USER_DATA, IMAGE_STORE "/roots", "images", error)) >= 0 &&
           (catalog->names =
                store_require(arena, USER_DATA, IMAGE_STORE "/names", "images", error)) >= 0;
}

bool catalog_add(const struct catalog *catalog, const struct image *image, struct error *error)
{
    json_t *environment = json_array();
    for_each (variable, &image->environment)
        json_array_append_new(environment, json_from_text(*variable));
    const char *text =
        json_line(catalog->arena,
                  json_pack("{si ss ss ss* so sI sI sI}", "version", RECORD_VERSION, "name",
                            image->name, "root", image->root, "digest", image->digest,
                            "environment", environment, "bytes", (json_int_t)image->bytes, "layers",
                            (json_int_t)image->layers, "imported", (json_int_t)image->imported));
    return (syncfs(catalog->roots) == 0 &&
            store_put(catalog->names, file_of(catalog->arena, image->name), text, strlen(text))) ||
           fail_errno(error, "cannot record the image");
}

/* Removes the roots that have no name, and the objects that no root links to. A root that a run is
 * using is locked, and stays. If a record cannot be read, it may name any root, so all stay. */
static void sweep(const struct catalog *catalog)
{
    struct images images = {0};
    auto_dir roots =
        read_all(catalog->arena, catalog->names, &images) ? dir_open(catalog->roots, ".") : NULL;
    store_sweep(catalog->roots);
    for (const struct dirent *entry; roots && (entry = dir_next(roots));) {
        bool named = false;
        for_each (image, &images)
            named |= text_equal(image->root, entry->d_name);
        auto_fd root = named ? -1 : openat(catalog->roots, entry->d_name, O_RDONLY | O_CLOEXEC);
        if (root >= 0 && flock(root, LOCK_EX | LOCK_NB) == 0)
            store_remove_directory(catalog->roots, entry->d_name);
    }
    auto_dir objects = dir_open(catalog->objects, ".");
    for (const struct dirent *entry; objects && (entry = dir_next(objects));) {
        struct stat info;
        if (fstatat(catalog->objects, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
            info.st_nlink == 1)
            unlinkat(catalog->objects, entry->d_name, 0);
    }
}

void catalog_close(struct catalog *catalog)
{
    if (catalog->names >= 0)
        sweep(catalog);
    fd_close(&catalog->names);
    fd_close(&catalog->roots);
    fd_close(&catalog->objects);
    fd_close(&catalog->top);
}

bool image_remove(struct arena *arena, const char *name, struct error *error)
{
    struct catalog catalog;
    if (!image_check_name(name, error))
        return false;
    bool removed = catalog_open(&catalog, arena, error) &&
                   (unlinkat(catalog.names, file_of(arena, name), 0) == 0 ||
                    (errno == ENOENT ? refuse_unknown(arena, name, error)
                                     : fail_errno(error, "cannot remove %s", name)));
    catalog_close(&catalog);
    return removed;
}
