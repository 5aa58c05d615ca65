/* Brings files into a sandbox that has not started, and out of one that has ended. */
#include "cli/store/transfer.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/units.h"
#include "cli/store/changes/kept.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <unistd.h>

#define ARCHIVE_SUFFIXES ".tar .tar.gz .tgz .tar.bz2 .tar.xz .txz .tar.zst .zip"
#define TEMPORARY ".bx-incomplete"

static bool has_suffix(const char *name, const char *suffixes)
{
    for (const char *dot = name; (dot = strchr(dot + 1, '.'));)
        if (text_in_list(dot, suffixes, ' '))
            return true;
    return false;
}

struct inward {
    const struct view *view;
    const char *source;
    int top;
};

/* A directory is shown as a workspace would be: without its secrets, and without bx's own files. */
static bool is_wanted_inside(void *context, int parent, const char *path)
{
    const struct inward *inward = context;
    auto_arena arena = {0};
    (void)parent;
    for_each (mask, &inward->view->masks)
        if (mask->kind >= MASK_OUTLINE &&
            text_equal(mask->path, path_join(&arena, inward->source, path)))
            return false;
    return inward->top < 0 ||
           (!view_would_hide(inward->view, inward->top, path) &&
            !view_is_own_path(inward->view, path_join(&arena, inward->source, path)));
}

static bool fill(const struct stage *stage, struct unpacker *unpacker, const char *named, int input,
                 struct error *error)
{
    struct arena *arena = stage->view->arena;
    uint64_t disk = stage->view->policy->disk_bytes;
    struct archive_limits limits = {disk, disk / (4 * KIB), "raise it with --disk"};
    if (text_equal(named, "-"))
        return isatty(input) ? fail(error, "standard input is a terminal, not an archive")
                             : archive_pour_from(input, &limits, &unpacker->sink, error);
    const char *source = view_resolve_input(stage->view, named, error);
    if (!source)
        return false;
    auto_fd parent = fd_open(AT_FDCWD, path_parent(arena, source), O_PATH, RESOLVE_NO_SYMLINKS);
    auto_fd file =
        parent < 0 ? -1
                   : fd_open_beneath(parent, path_name(source), O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat info;
    if (file < 0 || fstat(file, &info) < 0)
        return fail_errno(error, "cannot read it");
    if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode))
        return fail(error, "it is neither a file nor a directory");
    if (S_ISREG(info.st_mode) && has_suffix(path_name(named), ARCHIVE_SUFFIXES))
        return archive_pour_from(file, &limits, &unpacker->sink, error);
    /* These links are the user's own, and inside they lead only to what the sandbox has. */
    unpacker->any_link = true;
    struct inward inward = {stage->view, source, S_ISDIR(info.st_mode) ? file : -1};
    return walk_tree(&(struct walk){&unpacker->sink, is_wanted_inside, &inward}, parent,
                     *path_name(source) ? path_name(source) : ".", error);
}

bool transfer_in(const struct stage *stage, const char *source, int input, struct error *error)
{
    auto_fd work = fd_open_beneath(stage->root, &WORK_DIRECTORY[1], O_PATH | O_DIRECTORY);
    struct unpacker unpacker =
        unpacker_for(work, (struct placing){TEMPORARY, .keep_time = true, .give = stage->foreign,
                                            .uid = stage->uid, .gid = stage->gid});
    if (fill(stage, &unpacker, source, input, error))
        return true;
    if (error->number == ENOSPC)
        error_advise(error, "raise the limit with --disk");
    if (error->number == EBUSY || error->number == EROFS)
        error_advise(error, "a hidden file or a grant is in its place; see --hide, or add -w none");
    return fail_within(error, "cannot copy in %s", source);
}

static bool is_tar(const char *destination)
{
    return has_suffix(destination, ".tar .tar.gz .tgz");
}

const char *transfer_destination(const struct view *view, const char *named, struct error *error)
{
    const char *real = view_resolve_destination(view, named, error);
    bool exists = real && path_exists(real);
    if (real && view_is_own_path(view, real))
        error_set(error, "it belongs to bx itself");
    else if (real && !exists && !is_tar(real) && has_suffix(real, ARCHIVE_SUFFIXES))
        error_set(error, "the only archives that bx writes are .tar, .tar.gz and .tgz");
    else if (exists && path_is_directory(real) == is_tar(real))
        error_set(error, is_tar(real)
                             ? "it is a directory"
                             : "it is a file, and its name does not end in .tar, .tar.gz or .tgz");
    else if (real &&
             access(exists && !is_tar(real) ? real : path_parent(view->arena, real), W_OK) < 0)
        error_set_errno(error, "it cannot be written");
    else if (real)
        return real;
    error_prefix(error, "cannot copy out to %s", named);
    return NULL;
}

/* Stands between the sandbox's files and the sink. */
struct outward {
    struct sink sink, *next;
    const struct view *view;
    const char *inside, *destination; /* the directories that paths start from */
    bool to_directory;
    uint64_t room;
    struct strings *left_out;
    struct error refusal; /* the first; the rest is still copied */
};

/* A stand-in for a hidden file must not take the place of the real one. */
static bool is_real(void *context, int parent, const char *path)
{
    const struct outward *outward = context;
    auto_arena arena = {0};
    const char *inside = path_join(&arena, outward->inside, path);
    struct stat info;
    /* The destination may show through the workspace, and must not be copied into itself. */
    const char *landing = view_locate(outward->view, outward->destination);
    if (text_equal(inside, outward->destination) || (landing && text_equal(inside, landing)) ||
        text_after(path_name(path), TEMPORARY))
        return false;
    for_each (mask, &outward->view->masks) {
        const char *place =
            mask->kind == MASK_FREEZE ? NULL : view_locate(outward->view, mask->path);
        if (place && (text_equal(place, inside) || text_equal(mask->path, inside)))
            return false;
    }
    /* The command may have locked its own files. Those of the host's stay as they are. */
    if (!outward->view->writes_host &&
        fstatat(parent, path_name(path), &info, AT_SYMLINK_NOFOLLOW) == 0 &&
        faccessat(parent, path_name(path), S_ISDIR(info.st_mode) ? R_OK | X_OK : R_OK,
                  AT_SYMLINK_NOFOLLOW) < 0)
        item_set_mode(parent, path_name(path),
                      (info.st_mode & 0777) | (S_ISDIR(info.st_mode) ? S_IRWXU : S_IRUSR));
    return !text_in_list(inside, "/proc /dev /sys", ' ');
}

static bool pass_outward(struct sink *sink, const struct item *item, struct error *error)
{
    struct outward *outward = (struct outward *)sink;
    auto_arena arena = {0};
    const char *landing = path_join(&arena, outward->destination, item->path);
    /* Where it lands counts, unless the user has named that very place. */
    const char *judged = guard_by_name(outward->destination) ? item->path : landing;
    bool guarded = S_ISDIR(item->mode) ? view_is_own_path(outward->view, landing)
                                       : guard_by_name(judged) ||
                                             (judged == landing &&
                                              guard_of_path(outward->view, -1, landing, false));
    if (outward->to_directory && guarded) {
        if (outward->left_out->count < 100)
            vector_push(
                outward->view->arena, outward->left_out,
                text_format(
                    outward->view->arena,
                    "%s: it is hidden, or could run code on the host; a tar file can have it",
                    landing));
        return true;
    }
    if (S_ISLNK(item->mode) && !item_link_stays_inside(item->path, item->link)) {
        if (!*outward->refusal.message)
            error_set(&outward->refusal, "%.300s points outside, to %.300s; all else is copied",
                      item->path, item->link);
        return true;
    }
    if (item->size > outward->room) {
        error_set(error, "%.300s is past the limit on size, which is twice --disk", item->path);
        return fail_advising(error, "raise it with --disk");
    }
    outward->room -= item->size;
    return outward->next->take(outward->next, item, error);
}

static bool pour_out(const struct stage *stage, struct outward *outward, const char *path,
                     struct error *error)
{
    struct arena *arena = stage->view->arena;
    struct stat info;
    const char *name = *path_name(path) ? path_name(path) : ".";
    auto_fd parent =
        fd_open_beneath(stage->root, path_parent(arena, path) + 1, O_PATH | O_DIRECTORY);
    if (parent < 0 || fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ELOOP ? fail(error, "a symbolic link is on its way")
                              : fail_errno(error, "cannot read it");
    outward->inside = S_ISDIR(info.st_mode) ? path : path_parent(arena, path);
    if (S_ISLNK(info.st_mode) || is_kernel_path(path))
        return fail(error, S_ISLNK(info.st_mode) ? "it is a symbolic link" : "it is the kernel's");
    return walk_tree(&(struct walk){&outward->sink, is_real, outward}, parent, name, error);
}

static bool out_to_tar(const struct stage *stage, struct outward *outward, const char *path,
                       int parent, struct error *error)
{
    struct tar_sink tar;
    struct error later;
    const char *temporary = text_format(stage->view->arena, TEMPORARY "-%d", getpid());
    auto_fd file = openat(parent, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        return fail_errno(error, "cannot write %s", outward->destination);
    outward->next = &tar.sink;
    bool written = tar_sink_open(&tar, file, !text_ends_with(outward->destination, ".tar"), error);
    if (written) {
        written = pour_out(stage, outward, path, error);
        written &= tar_sink_close(&tar, written ? error : &later);
    }
    if (written && renameat(parent, temporary, parent, path_name(outward->destination)) < 0)
        written = fail_errno(error, "cannot write %s", outward->destination);
    unlinkat(parent, temporary, 0);
    outward->next = NULL;
    return written;
}

static bool out_to_directory(const struct stage *stage, struct outward *outward, const char *path,
                             int parent, struct error *error)
{
    const char *name = path_name(outward->destination);
    struct stat owner;
    /* What root copies out belongs to whoever has the directory. */
    struct placing placing = {text_format(stage->view->arena, TEMPORARY "-%d", getpid()),
                              .keep_time = true};
    bool made = mkdirat(parent, name, 0777) == 0;
    auto_fd root = fd_open_beneath(parent, name, O_PATH | O_DIRECTORY);
    if (root < 0 || fstat(made ? parent : root, &owner) < 0)
        return fail_errno(error, "cannot write to %s", outward->destination);
    placing.give = geteuid() == 0;
    placing.uid = owner.st_uid;
    placing.gid = owner.st_gid;
    struct unpacker unpacker = unpacker_for(root, placing);
    outward->next = &unpacker.sink;
    bool copied = item_give(root, "", &placing) && pour_out(stage, outward, path, error);
    outward->next = NULL;
    if (!copied && made)
        unlinkat(parent, name, AT_REMOVEDIR);
    return copied;
}

bool transfer_out(const struct stage *stage, const char *path, const char *destination,
                  struct strings *left_out, struct error *error)
{
    struct arena *arena = stage->view->arena;
    const char *inside = path_clean(arena, path_join(arena, stage->view->cwd, path));
    struct outward outward = {.sink.take = pass_outward,
                              .view = stage->view,
                              .destination = destination,
                              .to_directory = !is_tar(destination),
                              .room = 2 * stage->view->policy->disk_bytes,
                              .left_out = left_out};
    /* With --write, the command has had its chance to put a link on the way. */
    auto_fd parent = fd_open(AT_FDCWD, path_parent(arena, destination), O_PATH | O_DIRECTORY,
                             RESOLVE_NO_SYMLINKS);
    bool copied = parent < 0             ? fail_errno(error, "cannot write to %s", destination)
                  : outward.to_directory ? out_to_directory(stage, &outward, inside, parent, error)
                                         : out_to_tar(stage, &outward, inside, parent, error);
    if (copied && *outward.refusal.message)
        *error = outward.refusal;
    return (copied && !*outward.refusal.message) || fail_within(error, "cannot copy out %s", path);
}
