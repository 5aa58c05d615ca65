#include "cli/store/checkpoint/written.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Past these limits a directory is closed, which can only add conflicts. One that the sandbox has
 * created matters only once the host has it too, and packages are installed in their thousands. */
enum {
    MOST_NAMES = 200000,
    MOST_OPEN = 8192,
    MOST_OPEN_WITH_CREATED = 1024,
    MOST_CREATED_SIBLINGS = 64,
    DEEPEST = 64,
    MOST_UNWATCHED = 16,
};

#define EVENTS (IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF | IN_DELETE_SELF | IN_ONESHOT)

struct written_directory {
    struct arena own, arena; /* of this structure, and of the names */
    VECTOR_OF(struct written_name);
    struct {
        VECTOR_OF(struct written_name *);
    } open;
    int watch; /* or -1 */
    bool must_read;
};

struct update {
    struct written *written;
    enum root root;
    int64_t since_ns;
    bool read_all;
    struct {
        VECTOR_OF(int);
    } fired; /* watches, sorted */
};

static int by_text(const void *a, const void *b)
{
    return strcmp(((const struct written_name *)a)->text, ((const struct written_name *)b)->text);
}

static int by_number(const void *a, const void *b)
{
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

static struct written_name *find_name(const struct written_directory *directory, const char *text)
{
    return !directory || directory->count == 0
               ? NULL
               : bsearch(&(struct written_name){text}, directory->items, directory->count,
                         sizeof *directory->items, by_text);
}

static void close_name(struct written *written, struct written_name *name, int64_t since_ns)
{
    struct written_directory *directory = name->directory;
    if (name->closed_ns)
        return;
    name->closed_ns = since_ns;
    if (!directory)
        return;
    written->open_directories--;
    if (directory->watch >= 0)
        inotify_rm_watch(written->inotify, directory->watch);
    for_each (inner, &directory->open)
        close_name(written, *inner, since_ns);
}

static void free_name(struct written *written, struct written_name *name)
{
    struct written_directory *directory = name->directory;
    close_name(written, name, 1);
    if (!directory)
        return;
    for_each (inner, directory)
        free_name(written, inner);
    written->names -= directory->count;
    arena_free(&directory->arena);
    struct arena own = directory->own;
    arena_free(&own);
    name->directory = NULL;
}

/* Returns the inode of the host's directory, unless the host may have put that in place since. */
static uint64_t settled_host_directory(const struct update *update, const char *path)
{
    auto_arena arena = {0};
    const int top = update->written->hosts[update->root];
    const char *prefix = "";
    struct side above = side_of(&arena, top, ".");
    struct strings parts = text_split(&arena, path, "/");
    for_each (part, &parts) {
        struct side side = side_of(&arena, top, prefix = entry_path(&arena, prefix, *part));
        if (!S_ISDIR(side.mode) ||
            (side.changed_ns >= update->since_ns &&
             (side.changed_ns != side.modified_ns || above.changed_ns >= update->since_ns)))
            return 0;
        above = side;
    }
    return *path ? above.inode : 0;
}

static struct first_write first_write_to(const struct update *update, int host, const char *name)
{
    struct first_write first = {update->since_ns, true};
    struct stat info;
    if (host >= 0 && fstatat(host, name, &info, AT_SYMLINK_NOFOLLOW) == 0)
        first.host_mode = info.st_mode;
    else if (host >= 0 && fstat(host, &info) == 0)
        first.was_new = nanoseconds_of(info.st_ctim) < update->since_ns;
    return first;
}

/* Names that were there before keep their times, and those that have gone are forgotten. */
static void read_names(const struct update *update, struct written_directory *directory, DIR *dir,
                       const char *path)
{
    struct written *written = update->written;
    struct written_directory before = *directory;
    auto_fd host = fd_open_beneath(written->hosts[update->root], path, O_PATH | O_DIRECTORY);
    const uint64_t host_directory = host < 0 ? 0 : settled_host_directory(update, path);
    *directory = (struct written_directory){.own = before.own, .watch = before.watch};
    written->names -= before.count;
    for (const struct dirent *entry; written->names < MOST_NAMES && (entry = dir_next(dir));) {
        struct written_name *known = find_name(&before, entry->d_name);
        struct written_name name =
            known ? *known
                  : (struct written_name){.first = first_write_to(update, host, entry->d_name)};
        if (known)
            known->directory = NULL;
        else
            name.first.host_directory = host_directory;
        written->replaced += !known && S_ISREG(name.first.host_mode);
        if (entry->d_type != DT_DIR)
            close_name(written, &name, update->since_ns);
        else if (name.directory)
            name.directory->must_read |= name.inode != entry->d_ino;
        name.text = text_copy(&directory->arena, entry->d_name, strlen(entry->d_name));
        name.inode = entry->d_ino;
        vector_push(&directory->arena, directory, name);
        written->names++;
    }
    for_each (gone, &before)
        free_name(written, gone);
    arena_free(&before.arena);
    if (directory->count > 1)
        qsort(directory->items, directory->count, sizeof *directory->items, by_text);
    for_each (name, directory)
        if (!name->closed_ns)
            vector_push(&directory->arena, &directory->open, name);
}

static bool may_open(const struct written *written, int handle, size_t siblings)
{
    bool from_host = fgetxattr(handle, written->origin_attribute, NULL, 0) >= 0;
    return from_host ? written->open_directories < MOST_OPEN
                     : written->open_directories < MOST_OPEN_WITH_CREATED &&
                           siblings <= MOST_CREATED_SIBLINGS;
}

/* Returns false if the directory is to be closed. */
static bool read_directory(const struct update *update, struct written_name *name, const char *path,
                           size_t siblings)
{
    struct written *written = update->written;
    char opaque = 0;
    auto_fd handle = fd_open_beneath(written->layers[update->root], path, O_RDONLY | O_DIRECTORY);
    fgetxattr(handle, written->opaque_attribute, &opaque, 1);
    if (handle < 0 || opaque == 'y' || (!name->directory && !may_open(written, handle, siblings)))
        return false;
    if (!name->directory) {
        struct arena own = {0};
        name->directory = arena_alloc(&own, sizeof *name->directory);
        *name->directory = (struct written_directory){.own = own, .watch = -1};
        written->open_directories++;
    }
    if (written->inotify >= 0)
        name->directory->watch = inotify_add_watch(written->inotify, fd_name(handle).path, EVENTS);
    auto_dir dir = dir_open(handle, ".");
    if (dir)
        read_names(update, name->directory, dir, path);
    return dir && written->names < MOST_NAMES;
}

static bool has_changed(const struct update *update, const struct written_directory *directory,
                        const char *path)
{
    const struct written *written = update->written;
    struct stat info;
    if (!directory || directory->must_read || update->read_all)
        return true;
    if (directory->watch >= 0)
        return update->fired.count > 0 && bsearch(&directory->watch, update->fired.items,
                                                  update->fired.count, sizeof(int), by_number);
    return fstatat(written->layers[update->root], path, &info,
                   AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0 ||
           nanoseconds_of(info.st_ctim) >= written->updated_ns;
}

static void update_directory(const struct update *update, struct written_name *name,
                             const char *path, size_t siblings, int depth)
{
    auto_arena arena = {0};
    if (name->closed_ns)
        return;
    if (depth > DEEPEST || (has_changed(update, name->directory, path) &&
                            !read_directory(update, name, path, siblings))) {
        close_name(update->written, name, update->since_ns);
        return;
    }
    update->written->all_watched &= name->directory->watch >= 0;
    for_each (inner, &name->directory->open)
        update_directory(update, *inner, entry_path(&arena, path, (*inner)->text),
                         name->directory->open.count, depth + 1);
}

static void update_roots(struct update *update)
{
    struct written *written = update->written;
    written->all_watched = true;
    for (update->root = 0; update->root < ROOTS; update->root++)
        if (written->layers[update->root] >= 0)
            update_directory(update, &written->tops[update->root], "", 0, 0);
}

/* An event of a watch that fires once has no other use than to name that watch. */
static void read_events(struct update *update, struct arena *arena)
{
    _Alignas(struct inotify_event) char bytes[4096];
    for (ssize_t got; (got = read(update->written->inotify, bytes, sizeof bytes)) > 0;) {
        for (const char *at = bytes; at < bytes + got;) {
            const struct inotify_event *event = (const struct inotify_event *)at;
            update->read_all |= event->wd < 0;
            vector_push(arena, &update->fired, event->wd);
            at += sizeof *event + event->len;
        }
    }
    if (update->fired.count > 1)
        qsort(update->fired.items, update->fired.count, sizeof(int), by_number);
}

void written_update(struct written *written, int64_t since_ns, int64_t now_ns)
{
    auto_arena arena = {0};
    struct update update = {written, .since_ns = since_ns};
    if (written->inotify >= 0)
        read_events(&update, &arena);
    if (!written->all_watched || update.fired.count > 0)
        update_roots(&update);
    /* A user has few instances of inotify, so a sandbox takes one only when it needs to. */
    if (!written->tried_inotify && written->open_directories > MOST_UNWATCHED) {
        written->tried_inotify = true;
        written->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
        update.read_all = written->inotify >= 0;
        update_roots(&update);
    }
    written->updated_ns = now_ns;
}

struct first_write written_find(const struct written *written, enum root root, const char *relative,
                                int64_t since_ns)
{
    auto_arena arena = {0};
    const struct written_name *name = &written->tops[root];
    struct strings parts = text_split(&arena, relative, "/");
    for_each (part, &parts) {
        const struct written_name *inner = find_name(name->directory, *part);
        if (!inner)
            return name->closed_ns ? (struct first_write){name->closed_ns, true}
                                   : (struct first_write){since_ns};
        name = inner;
    }
    return name->first;
}

void written_close(struct written *written)
{
    for_each_in (top, written->tops)
        free_name(written, top);
    fd_close(&written->inotify);
}
