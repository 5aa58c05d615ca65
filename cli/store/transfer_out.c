/* Brings files out of a sandbox that has ended. */
#include "backends/api/classify.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/files/item.h"
#include "cli/store/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_NAMED = 100 };

static bool is_tar(const char *destination)
{
    return archive_is_named(destination, ".tar .tar.gz .tgz");
}

static bool protect_destination(struct plan *plan, const char *destination, struct error *error)
{
    return plan_protect_output(plan, destination, true, error) &&
           plan_can_guard_hooks(plan, destination, error);
}

/* A copy that could not be guarded is refused before there is work to lose. */
static bool can_guard(const struct plan *plan, const char *destination, struct error *error)
{
    struct plan guarded = plan_duplicate(plan);
    return is_tar(destination) || protect_destination(&guarded, destination, error);
}

const char *transfer_destination(const struct plan *plan, const char *named, struct error *error)
{
    const char *real = plan_resolve_destination(plan, named, error);
    bool exists = real && path_exists(real);
    if (real && plan_is_own_path(plan, real))
        error_set(error, "it belongs to bx itself");
    else if (real && !exists && !is_tar(real) && archive_is_named(real, ARCHIVE_SUFFIXES))
        error_set(error, "the only archives that bx writes are .tar, .tar.gz and .tgz");
    else if (exists && path_is_directory(real) == is_tar(real))
        error_set(error, is_tar(real)
                             ? "it is a directory"
                             : "it is a file, and its name does not end in .tar, .tar.gz or .tgz");
    else if (real &&
             access(exists && !is_tar(real) ? real : path_parent(plan->arena, real), W_OK) < 0)
        error_set_errno(error, "it cannot be written");
    else if (real && can_guard(plan, real, error))
        return real;
    error_prefix(error, "cannot copy out to %s", named);
    return NULL;
}

/* Stands between the sandbox's files and the sink. */
struct outward {
    struct sink sink, *next;
    const struct sandbox_fs *fs;
    struct plan plan;                 /* with the destination's masks */
    const char *inside, *destination; /* the directories that paths start from */
    const char *temporary;
    bool to_directory;
    bool looks_ahead;       /* this walk only fills `written` */
    struct strings written; /* see shows_destination */
    size_t next_written;
    uint64_t room;
    struct strings *left_out;
    struct error refusal; /* the first; the rest is still copied */
};

/* One file in the sandbox. */
struct origin {
    const char *inside;
    const struct plan_mount *mount; /* or NULL */
    const char *host_path;          /* of what that mount shows there, or NULL */
};

static struct origin origin_of(const struct outward *outward, struct arena *arena, const char *path)
{
    struct origin origin = {.inside = path_join(arena, outward->inside, path)};
    origin.mount = plan_mount_at(&outward->plan, arena, origin.inside, &origin.host_path);
    return origin;
}

static void leave_out(const struct outward *outward, const char *path, const char *why)
{
    struct arena *arena = outward->plan.arena;
    if (outward->left_out->count < MOST_NAMED && !outward->looks_ahead)
        vector_push(arena, outward->left_out, text_format(arena, "%s: %s", path, why));
}

static bool refuse(struct outward *outward, const struct error *error)
{
    if (!*outward->refusal.message && !outward->looks_ahead) {
        error_set(&outward->refusal, "%s; all else is copied", error->message);
        error_advise(&outward->refusal, "%s", error->remedy);
    }
    return true;
}

static int open_regular(int root, const char *path)
{
    struct stat info;
    auto_fd found = fd_open_beneath(root, path, O_PATH);
    return found >= 0 && fstat(found, &info) == 0 && S_ISREG(info.st_mode)
               ? open(fd_name(found).path, O_RDONLY | O_CLOEXEC)
               : -1;
}

/* A stand-in for a hidden or a rewritten file must not take the place of the real one. */
static bool is_stand_in(const struct outward *outward, const struct origin *origin)
{
    auto_arena arena = {0};
    const struct plan_mask *mask =
        origin->host_path
            ? plan_stand_in(outward->fs->plan, origin->mount->source, origin->host_path)
            : NULL;
    auto_fd file = mask && mask->content ? open_regular(outward->fs->root, origin->inside + 1) : -1;
    const char *text = file < 0 ? NULL : fd_read_all(&arena, file, strlen(mask->content), NULL);
    if (file >= 0 && (!text || !text_equal(text, mask->content)))
        leave_out(outward, origin->inside, "the command changed bx's stand-in for the real file");
    return mask != NULL;
}

/* Root reads what the command could not. Only what the command could read, or unlock, comes out. */
static bool command_may(const struct sandbox_fs *fs, const struct stat *info, mode_t access)
{
    mode_t bits = info->st_gid == fs->user.gid ? info->st_mode >> 3 : info->st_mode;
    return !fs->user.foreign || info->st_uid == fs->user.uid || (bits & access) == access;
}

static bool command_may_enter(const struct sandbox_fs *fs, const char *directory)
{
    auto_arena arena = {0};
    struct stat info;
    for (; fs->user.foreign && directory[1]; directory = path_parent(&arena, directory))
        if (fstatat(fs->root, directory + 1, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
            !command_may(fs, &info, S_IXOTH))
            return false;
    return true;
}

static bool make_readable(const struct outward *outward, const struct origin *origin, int parent,
                          const char *name, const struct stat *info)
{
    bool directory = S_ISDIR(info->st_mode);
    if (!command_may(outward->fs, info, directory ? S_IROTH | S_IXOTH : S_IROTH))
        return false;
    /* The command may have locked its own files. Those of the host's stay as they are. */
    return faccessat(parent, name, directory ? R_OK | X_OK : R_OK, 0) == 0 ||
           (origin->mount && origin->mount->kind != MOUNT_RW &&
            item_set_mode(parent, name, (info->st_mode & 0777) | (directory ? S_IRWXU : S_IRUSR)));
}

static bool is_wanted(void *context, int parent, const char *path)
{
    struct outward *outward = context;
    auto_arena arena = {0};
    struct origin origin = origin_of(outward, &arena, path);
    const char *name = path_name(path);
    struct stat info;
    if (is_stand_in(outward, &origin) || text_equal(name, outward->temporary) ||
        text_in_list(origin.inside, "/proc /dev /sys", ' '))
        return false;
    /* A directory of the host's that is being copied into itself. */
    if (origin.host_path && origin.mount->kind == MOUNT_RW &&
        text_equal(origin.host_path, outward->destination))
        return false;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode)) ||
        make_readable(outward, &origin, parent, name, &info))
        return true;
    struct error error;
    error_set(&error, "cannot read %.300s: %s", path, strerror(EACCES));
    return !refuse(outward, &error);
}

static bool is_before(struct timespec a, struct timespec b)
{
    return a.tv_sec < b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec < b.tv_nsec);
}

static bool looks_same(const struct item *item, const struct stat *info)
{
    return (item->mode & S_IFMT) == (info->st_mode & S_IFMT) &&
           (S_ISDIR(item->mode) ||
            ((S_ISLNK(item->mode) || item->size == (uint64_t)info->st_size) &&
             item->mtime.tv_sec == info->st_mtim.tv_sec &&
             item->mtime.tv_nsec == info->st_mtim.tv_nsec));
}

/* The destination may show among what is copied, and is not copied into itself. What the command
 * wrote there is copied, and is told from the host's files before any of those is replaced. */
static bool shows_destination(const struct outward *outward, const struct origin *origin,
                              const char *landing)
{
    return origin->host_path && path_below(origin->host_path, outward->destination) &&
           (!outward->to_directory || !text_equal(origin->host_path, landing));
}

static void note_if_written(struct outward *outward, const struct origin *origin,
                            const struct item *item)
{
    struct arena *arena = outward->plan.arena;
    struct stat info;
    if (lstat(origin->host_path, &info) < 0 || !looks_same(item, &info))
        vector_push(arena, &outward->written, text_format(arena, "%s", item->path));
}

/* Both walks go in the same order, so it is mostly the next one. */
static bool was_written(struct outward *outward, const char *path)
{
    const struct strings *written = &outward->written;
    for (size_t i = 0; i < written->count; i++) {
        size_t at = (outward->next_written + i) % written->count;
        if (text_equal(written->items[at], path)) {
            outward->next_written = at + 1;
            return true;
        }
    }
    return false;
}

/* Whether a file that would land on the one that it came from has nothing to add to it. */
static bool is_on_host_already(const struct outward *outward, const struct origin *origin,
                               const struct item *item)
{
    struct timespec start = outward->plan.planned_at;
    struct stat info;
    if (origin->mount->kind == MOUNT_RW)
        return true;
    if (S_ISDIR(item->mode) || lstat(origin->host_path, &info) < 0 || looks_same(item, &info) ||
        !is_before(item->mtime, start))
        return false;
    /* An earlier step's copy can be older than an edit from before this run. */
    const char *relative = path_below(origin->host_path, origin->mount->source);
    if (!is_before(start, info.st_ctim) &&
        !(is_before(item->mtime, info.st_mtim) && relative &&
          layers_replace(&outward->plan, origin->mount, relative)))
        return false;
    leave_out(outward, origin->host_path,
              "it has been changed on the host, and the sandbox's copy is from before the run");
    return true;
}

/* The destination as it will be after the copy. */
struct copied_tree {
    struct tree_reader reader;
    const struct outward *outward;
};

static int open_copied(const struct tree_reader *reader, const char *host_path)
{
    const struct outward *outward = ((const struct copied_tree *)reader)->outward;
    auto_arena arena = {0};
    const char *relative = path_below(host_path, outward->destination);
    if (!relative)
        return host_tree.open(&host_tree, host_path);
    return open_regular(outward->fs->root, path_join(&arena, outward->inside, relative) + 1);
}

static bool may_land(const struct outward *outward, const struct origin *origin,
                     const struct item *item, const char *landing)
{
    struct copied_tree tree = {{open_copied}, outward};
    if (origin->host_path && text_equal(origin->host_path, landing) &&
        is_on_host_already(outward, origin, item))
        return false;
    if (!plan_guard_of_copy(&outward->plan, &tree.reader, outward->destination, landing,
                            item->mode))
        return true;
    leave_out(outward, landing,
              "it is hidden, or could run code on the host; a tar file can have it");
    return false;
}

static bool pass_outward(struct sink *sink, const struct item *item, struct error *error)
{
    struct outward *outward = (struct outward *)sink;
    auto_arena arena = {0};
    struct origin origin = origin_of(outward, &arena, item->path);
    const char *landing = path_join(&arena, outward->destination, item->path);
    bool shown = shows_destination(outward, &origin, landing);
    if (outward->looks_ahead && shown)
        note_if_written(outward, &origin, item);
    if (outward->looks_ahead || (shown && !was_written(outward, item->path)) ||
        (outward->to_directory && !may_land(outward, &origin, item, landing)))
        return true;
    if (S_ISLNK(item->mode) && !item_link_stays_inside(item->path, item->link)) {
        error_set(error, "%.300s points outside, to %.300s", item->path, item->link);
        return refuse(outward, error);
    }
    if (item->size > outward->room) {
        error_set(error, "%.300s is past the limit on size, which is twice --disk", item->path);
        return fail_advising(error, "raise it with --disk");
    }
    outward->room -= item->size;
    /* One file that cannot be put in a directory is no reason to lose the others. */
    return outward->next->take(outward->next, item, error) ||
           (outward->to_directory && refuse(outward, error));
}

/* Whether the command had a private view of any part of the destination. */
static bool overlays_destination(const struct outward *outward)
{
    for_each (mount, &outward->plan.mounts)
        if ((mount->kind == MOUNT_COW || mount->kind == MOUNT_COPY) &&
            (path_below(outward->destination, mount->source) ||
             path_below(mount->source, outward->destination)))
            return true;
    return false;
}

static bool pour_out(const struct sandbox_fs *fs, struct outward *outward, const char *path,
                     struct error *error)
{
    struct arena *arena = fs->plan->arena;
    struct stat info;
    const char *name = *path_name(path) ? path_name(path) : ".";
    auto_fd parent = fd_open_beneath(fs->root, path_parent(arena, path) + 1, O_PATH | O_DIRECTORY);
    if (parent < 0 || fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ELOOP ? fail(error, "a symbolic link is on its way")
                              : fail_errno(error, "cannot read it");
    outward->inside = S_ISDIR(info.st_mode) ? path : path_parent(arena, path);
    if (S_ISLNK(info.st_mode) || is_kernel_path(path))
        return fail(error, S_ISLNK(info.st_mode) ? "it is a symbolic link" : "it is the kernel's");
    struct origin top = origin_of(outward, arena, S_ISDIR(info.st_mode) ? "" : name);
    if (top.host_path && plan_stand_in(fs->plan, top.mount->source, top.host_path)) {
        leave_out(outward, path, "the sandbox has only a stand-in for it");
        return true;
    }
    if (!command_may_enter(fs, path_parent(arena, path)) ||
        !make_readable(outward, &top, parent, name, &info))
        return fail(error, "cannot read it: %s", strerror(EACCES));
    const struct walk walk = {&outward->sink, is_wanted, outward};
    if (overlays_destination(outward)) {
        outward->looks_ahead = true;
        walk_tree(&walk, parent, name, error);
        outward->looks_ahead = false;
    }
    return walk_tree(&walk, parent, name, error);
}

static bool out_to_tar(const struct sandbox_fs *fs, struct outward *outward, const char *path,
                       int parent, struct error *error)
{
    struct tar_sink tar;
    struct error later;
    const char *temporary = outward->temporary;
    auto_fd file = openat(parent, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        return fail_errno(error, "cannot write %s", outward->destination);
    outward->next = &tar.sink;
    bool written = tar_sink_open(&tar, file, !text_ends_with(outward->destination, ".tar"), error);
    if (written) {
        written = pour_out(fs, outward, path, error);
        written &= tar_sink_close(&tar, written ? error : &later);
    }
    if (written && renameat(parent, temporary, parent, path_name(outward->destination)) < 0)
        written = fail_errno(error, "cannot write %s", outward->destination);
    unlinkat(parent, temporary, 0);
    outward->next = NULL;
    return written;
}

static bool out_to_directory(const struct sandbox_fs *fs, struct outward *outward, const char *path,
                             int parent, struct error *error)
{
    const char *name = path_name(outward->destination);
    struct stat owner;
    /* What root copies out belongs to whoever has the directory. */
    struct placing placing = {outward->temporary, .keep_time = true};
    if (!protect_destination(&outward->plan, outward->destination, error))
        return false;
    bool made = mkdirat(parent, name, 0777) == 0;
    auto_fd root = fd_open_beneath(parent, name, O_PATH | O_DIRECTORY);
    if (root < 0 || fstat(made ? parent : root, &owner) < 0)
        return fail_errno(error, "cannot write to %s", outward->destination);
    placing.give = geteuid() == 0;
    placing.uid = owner.st_uid;
    placing.gid = owner.st_gid;
    struct unpacker unpacker = unpacker_for(root, placing);
    outward->next = &unpacker.sink;
    bool copied = item_give(root, "", &placing) && pour_out(fs, outward, path, error);
    outward->next = NULL;
    if (!copied && made)
        unlinkat(parent, name, AT_REMOVEDIR);
    return copied;
}

bool transfer_out(const struct sandbox_fs *fs, const char *path, const char *destination,
                  struct strings *left_out, struct error *error)
{
    struct arena *arena = fs->plan->arena;
    const char *inside = path_clean(arena, path_join(arena, fs->plan->cwd, path));
    struct outward outward = {.sink.take = pass_outward,
                              .fs = fs,
                              .plan = plan_duplicate(fs->plan),
                              .temporary = item_temporary_name(arena),
                              .destination = destination,
                              .to_directory = !is_tar(destination),
                              .room = 2 * fs->plan->policy->disk_bytes,
                              .left_out = left_out};
    /* With --write, the command has had its chance to put a link on the way. */
    auto_fd parent = fd_open(AT_FDCWD, path_parent(arena, destination), O_PATH | O_DIRECTORY,
                             RESOLVE_NO_SYMLINKS);
    bool copied = parent < 0             ? fail_errno(error, "cannot write to %s", destination)
                  : outward.to_directory ? out_to_directory(fs, &outward, inside, parent, error)
                                         : out_to_tar(fs, &outward, inside, parent, error);
    if (copied && *outward.refusal.message)
        *error = outward.refusal;
    return (copied && !*outward.refusal.message) || fail_within(error, "cannot copy out %s", path);
}
