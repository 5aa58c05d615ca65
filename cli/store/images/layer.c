/* Unpacks a layer into a root. Its links mean what they will mean inside, so paths are resolved as
 * if that were the root of the machine.
 *
 * The command is never the user that an image was made for, so all of it is made readable, and no
 * owner, setuid bit or device is kept. Its directory is the caller's alone. */
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/tree.h"
#include "backends/base/units.h"
#include "cli/store/images/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <search.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
#define INCOMING "incoming"

static int by_text(const void *a, const void *b)
{
    return strcmp(a, b);
}

static bool is_in_this_layer(const struct layer_unpacker *unpacker, const char *path)
{
    return tfind(path, &unpacker->paths, by_text) != NULL;
}

static bool note_in_this_layer(struct layer_unpacker *unpacker, struct arena *arena,
                               const char *path)
{
    for (; *path && !is_in_this_layer(unpacker, path); path = path_parent(arena, path)) {
        char *copy = strdup(path);
        if (!copy || !tsearch(copy, &unpacker->paths, by_text))
            return false;
    }
    return true;
}

static int open_inside(const struct layer_unpacker *unpacker, const char *path)
{
    return fd_open(unpacker->root, *path ? path : ".", O_PATH | O_DIRECTORY,
                   RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

static bool make_directory(int parent, const char *name)
{
    return mkdirat(parent, name, 0755) == 0 && fchmodat(parent, name, 0755, 0) == 0;
}

static int open_parent(const struct layer_unpacker *unpacker, struct arena *arena, const char *path)
{
    const char *above = path_parent(arena, path);
    int parent = open_inside(unpacker, above);
    if (parent >= 0 || errno != ENOENT || !*above)
        return parent;
    auto_fd grandparent = open_parent(unpacker, arena, above);
    return grandparent >= 0 && make_directory(grandparent, path_name(above))
               ? open_inside(unpacker, above)
               : -1;
}

/* A whiteout removes only what earlier layers have put there. */
static bool clear_lower(const struct layer_unpacker *unpacker, int parent, const char *name,
                        const char *path)
{
    auto_arena arena = {0};
    if (*path && !is_in_this_layer(unpacker, path))
        return tree_remove(parent, name);
    auto_dir dir = dir_open(parent, name);
    for (const struct dirent *entry; dir && (entry = dir_next(dir));)
        if (!clear_lower(unpacker, dirfd(dir), entry->d_name,
                         path_join(&arena, path, entry->d_name)))
            return false;
    return true;
}

static bool apply_whiteout(struct layer_unpacker *unpacker, struct arena *arena, const char *path)
{
    const char *above = path_parent(arena, path);
    const char *name = path_name(path) + strlen(WHITEOUT);
    auto_fd parent = open_inside(unpacker, above);
    if (parent < 0)
        return errno == ENOENT || errno == ENOTDIR;
    if (text_equal(path_name(path), OPAQUE))
        return note_in_this_layer(unpacker, arena, above) &&
               clear_lower(unpacker, parent, ".", above);
    errno = EINVAL;
    return *name && !text_in_list(name, ". ..", ' ') &&
           clear_lower(unpacker, parent, name, path_join(arena, above, name));
}

struct hashing {
    const struct item *item;
    crypto_generichash_state state;
};

static ssize_t read_and_hash(void *source, void *into, size_t size)
{
    struct hashing *hashing = source;
    ssize_t got = hashing->item->read(hashing->item->source, into, size);
    if (got > 0)
        crypto_generichash_update(&hashing->state, into, (size_t)got);
    return got;
}

/* Stores a file as an object, and links it into the root. An object that a crash has truncated is
 * replaced. */
static bool unpack_file(struct layer_unpacker *unpacker, const struct item *item, int parent,
                        const char *name)
{
    auto_arena arena = {0};
    const int objects = unpacker->catalog->objects;
    unsigned char sum[32];
    char digits[2 * sizeof sum + 1];
    struct hashing hashing = {.item = item};
    struct item hashed = {.mode = S_IFREG | (item->mode & 0111 ? 0755 : 0644),
                          .mtime = item->mtime,
                          .read = read_and_hash,
                          .source = &hashing};
    struct stat fresh;
    struct stat known;
    crypto_generichash_init(&hashing.state, NULL, 0, sizeof sum);
    if (!item_install(&hashed, objects, INCOMING,
                      &(struct write_options){INCOMING "-part", .keep_time = true}) ||
        fstatat(objects, INCOMING, &fresh, 0) < 0)
        return false;
    crypto_generichash_final(&hashing.state, sum, sizeof sum);
    const char *object =
        text_format(&arena, "%s-%o-%jd", sodium_bin2hex(digits, sizeof digits, sum, sizeof sum),
                    hashed.mode & 0777, (intmax_t)item->mtime.tv_sec);
    unpacker->bytes += (uint64_t)fresh.st_size;
    /* The link also fails if the object has as many links as its file system allows. */
    if (fstatat(objects, object, &known, 0) == 0 && known.st_size == fresh.st_size &&
        linkat(objects, object, parent, name, 0) == 0)
        return unlinkat(objects, INCOMING, 0) == 0;
    return renameat(objects, INCOMING, objects, object) == 0 &&
           linkat(objects, object, parent, name, 0) == 0;
}

static bool unpack_entry(struct layer_unpacker *unpacker, struct arena *arena,
                         const struct item *item, const char *path, const char *earlier)
{
    const char *name = path_name(path);
    struct stat there;
    auto_fd parent = open_parent(unpacker, arena, path);
    if (parent < 0 || !note_in_this_layer(unpacker, arena, path))
        return false;
    bool taken = fstatat(parent, name, &there, AT_SYMLINK_NOFOLLOW) == 0;
    if (taken &&
        (earlier ? text_equal(earlier, path) : S_ISDIR(item->mode) && S_ISDIR(there.st_mode)))
        return true;
    if (taken && !tree_remove(parent, name))
        return false;
    if (earlier) {
        auto_fd directory = open_inside(unpacker, path_parent(arena, earlier));
        return directory >= 0 && linkat(directory, path_name(earlier), parent, name, 0) == 0;
    }
    return S_ISDIR(item->mode) ? make_directory(parent, name)
           : S_ISLNK(item->mode)
               ? symlinkat(item->link, parent, name) == 0
               : !S_ISREG(item->mode) || unpack_file(unpacker, item, parent, name);
}

static void show_progress(struct layer_unpacker *unpacker, struct arena *arena)
{
    if (!unpacker->label || clock_now() < unpacker->next_progress)
        return;
    unpacker->next_progress = clock_now() + SECOND / 5;
    dprintf(STDERR_FILENO, "\r\033[Kbx: %s: %s", unpacker->label,
            units_size(arena, unpacker->bytes / MIB * MIB));
}

static bool unpack_item(struct sink *sink, const struct item *item, struct error *error)
{
    struct layer_unpacker *unpacker = (struct layer_unpacker *)sink;
    auto_arena arena = {0};
    /* An absolute path in an image is relative to the image's root. */
    const char *path = item_clean_path(&arena, item->path + strspn(item->path, "/"));
    const char *earlier =
        item->hard_link ? item_clean_path(&arena, item->hard_link + strspn(item->hard_link, "/"))
                        : NULL;
    if (!path || (item->hard_link && !earlier))
        return fail(error, "%.300s points outside", item->path);
    if (!item_check_depth(path, error))
        return false;
    show_progress(unpacker, &arena);
    bool unpacked = !*path || path_below(path, "dev") ||
                    (unpacker->whiteouts && text_after(path_name(path), WHITEOUT)
                         ? apply_whiteout(unpacker, &arena, path)
                         : unpack_entry(unpacker, &arena, item, path, earlier));
    return unpacked || fail_errno(error, "cannot unpack %.300s", path);
}

struct layer_unpacker layer_unpacker_for(const struct catalog *catalog, int root, bool whiteouts)
{
    return (struct layer_unpacker){
        .sink.take = unpack_item, .catalog = catalog, .root = root, .whiteouts = whiteouts};
}

void layer_unpacker_end(struct layer_unpacker *unpacker)
{
    tdestroy(unpacker->paths, free);
    unpacker->paths = NULL;
    if (unpacker->next_progress)
        dprintf(STDERR_FILENO, "\r\033[K");
}
