/* `bx cp` into a sandbox, from a file, a directory or a stream. */
#include "backends/api/classify.h"
#include "backends/api/host_files.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/units.h"
#include "cli/store/transfer_live.h"
#include "cli/store/transfer_source.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/statfs.h>
#include <unistd.h>

#define LARGER_DISK "start the sandbox with a larger --disk"

/* A sink that gives items their place in the sandbox, and writes them with the command's rights. */
struct live_in {
    struct sink sink;
    struct live_copy *copy;
    struct unpacker unpacker; /* its root is `directory` */
    const char *directory;
    const char *top;     /* the directory in it that holds the items, or "" */
    const char *renamed; /* the name that a single file gets, or NULL */
    mode_t old_mode;     /* of what the destination names, or 0 if nothing is there */
    uint64_t room;       /* for the rest of a stream */
};

static void explain_failure(const struct live_in *in, const char *path, struct error *error)
{
    struct arena *arena = in->copy->fs->plan->arena;
    const char *inside = path_join(arena, in->directory, path);
    const int number = error->number;
    if (number == ENOSPC)
        error_advise(error,
                     "make room in the sandbox, or start it with a larger --disk or --tmpfs");
    if (number == EBUSY)
        error_advise(error, "a hidden file or a grant is in its place; see --hide");
    if (number != EXDEV && number != EROFS)
        return;
    error_set(error, "%.300s would land outside the sandbox's own files, in a place that is %s",
              inside, number == EROFS ? "read-only" : "read-only or the host's");
    error_advise(error, "copy it to /tmp, HOME or a private workspace; what --write, --rw or --ro "
                        "grants, you can change on the host");
}

static bool write_item(struct live_in *in, const struct item *item, struct error *error)
{
    auto_arena arena = {0};
    struct item placed = *item;
    placed.path = in->renamed ? in->renamed : path_join(&arena, in->top, item->path);
    if (live_copy_is_abandoned(in->copy))
        return fail(error, "it was interrupted");
    bool written = live_copy_act_as(in->copy, true, error) &&
                   in->unpacker.sink.take(&in->unpacker.sink, &placed, error);
    if (!written)
        explain_failure(in, placed.path, error);
    return live_copy_act_as(in->copy, false, error) && written;
}

static bool take_from_host(struct sink *sink, const struct item *item, struct error *error)
{
    struct live_in *in = (struct live_in *)sink;
    struct watched_item watched;
    watched_item_init(&watched, in->copy, item);
    return write_item(in, &watched.item, error) ||
           (watched.has_shrunk && fail(error, "%.300s shrank while it was read", item->path));
}

static bool take_from_archive(struct sink *sink, const struct item *item, struct error *error)
{
    return write_item((struct live_in *)sink, item, error);
}

static void note_withheld(struct sink *sink, const char *host_path)
{
    struct live_copy *copy = ((struct live_in *)sink)->copy;
    struct arena *arena = copy->fs->plan->arena;
    if (copy->left_out.count < MOST_LEFT_OUT)
        vector_push(arena, &copy->left_out, text_format(arena, "%s: it is hidden", host_path));
}

/* Finds the directory to write in: the destination if it is one, and otherwise its parent. */
static bool open_destination(struct live_in *in, struct error *error)
{
    const struct live_copy *copy = in->copy;
    struct stat info = {0};
    const char *path = live_copy_path(copy);
    auto_fd found = live_copy_open(copy, path, &info, error);
    if (found < 0 && error->number != ENOENT)
        return false;
    in->old_mode = found < 0 ? 0 : info.st_mode;
    in->directory = S_ISDIR(in->old_mode) ? path : path_parent(copy->fs->plan->arena, path);
    in->renamed = S_ISDIR(in->old_mode) ? NULL : path_name(path);
    return (in->unpacker.root = live_copy_open(copy, in->directory, &info, error)) >= 0;
}

static bool check_file_destination(const struct live_in *in, struct error *error)
{
    if (in->renamed && path_names_directory(in->copy->inside))
        return fail(error, "the sandbox has no directory %.300s", in->copy->inside);
    return !in->old_mode || S_ISREG(in->old_mode) || S_ISDIR(in->old_mode) ||
           fail(error, "the destination is neither a file nor a directory");
}

static bool copy_from_host(struct live_in *in, struct error *error)
{
    const char *named = in->copy->host;
    struct plan plan = plan_duplicate(in->copy->fs->plan);
    struct stat info;
    const char *source = live_copy_renew_plan(in->copy, &plan, error)
                             ? plan_resolve_input(&plan, named, error)
                             : NULL;
    if (!source)
        return false;
    auto_fd parent =
        fd_open(AT_FDCWD, path_parent(plan.arena, source), O_PATH, RESOLVE_NO_SYMLINKS);
    if (parent < 0 || lstat(source, &info) < 0)
        return fail_errno(error, "cannot read it");
    if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode)) {
        error_set(error, "it is neither a file nor a directory");
        return fail_advising(error, "redirect it to standard input, and name - as the source");
    }
    if (S_ISDIR(info.st_mode) && in->renamed && in->old_mode)
        return fail(error, "a directory cannot replace a file");
    if (S_ISREG(info.st_mode) && !check_file_destination(in, error))
        return false;
    const char *name = in->renamed                  ? in->renamed
                       : path_names_contents(named) ? ""
                                                    : path_name(path_clean(plan.arena, named));
    in->top = S_ISDIR(info.st_mode) ? name : "";
    in->renamed = S_ISDIR(info.st_mode) ? NULL : name;
    in->sink.take = take_from_host;
    in->unpacker.any_link = true;
    /* Nothing that is copied in can be changed on the host. */
    plan.guards_host = false;
    struct host_source tree = {
        .next = &in->sink, .plan = &plan, .path = source, .withheld = note_withheld};
    /* A walk has no item for its top. */
    return (!*in->top || write_item(in, &(struct item){.path = "", .mode = info.st_mode}, error)) &&
           host_source_read(&tree, parent, error);
}

/* The pipe also ends if the client is killed, and then the file is not whole. */
static bool stream_is_whole(const struct live_copy *copy)
{
    struct pollfd wait = {copy->client, POLLRDHUP, 0};
    return TEMP_FAILURE_RETRY(poll(&wait, 1, -1)) > 0 && !(wait.revents & POLLHUP);
}

/* Zeros take no room, so only a count ends an endless stream of them. */
static ssize_t read_stream(void *source, void *into, size_t size)
{
    struct live_in *in = source;
    ssize_t got = item_read_descriptor(&in->copy->stream, into, size);
    if (got == 0 && !stream_is_whole(in->copy)) {
        errno = ECANCELED;
        return -1;
    }
    if (got > 0 && (uint64_t)got > in->room) {
        errno = ENOSPC;
        return -1;
    }
    in->room -= got > 0 ? (uint64_t)got : 0;
    return got;
}

static bool extract_stream(struct live_in *in, struct error *error)
{
    char rest[4096];
    struct archive_limits limits = {in->room, in->room / (4 * KIB), LARGER_DISK};
    in->sink.take = take_from_archive;
    if (!archive_extract_fd(in->copy->stream, &limits, &in->sink, error)) {
        if (!*error->remedy && limits.entries == in->room / (4 * KIB))
            error_advise(error, "a directory takes an archive; for other bytes, name a file");
        return false;
    }
    /* tar pads its archive, and would get a SIGPIPE if that were not read. */
    while (read_stream(in, rest, sizeof rest) > 0)
        continue;
    return true;
}

static bool copy_from_stream(struct live_in *in, struct error *error)
{
    struct statfs disk;
    if (!check_file_destination(in, error))
        return false;
    if (fstatfs(in->unpacker.root, &disk) < 0)
        return fail_errno(error, "cannot write to %.300s", in->directory);
    in->room = disk.f_blocks > 0 ? disk.f_blocks * (uint64_t)disk.f_bsize : UINT64_MAX;
    if (!in->renamed)
        return extract_stream(in, error);
    in->unpacker.options.keep_time = false;
    return write_item(in,
                      &(struct item){.mode = in->old_mode ? in->old_mode : S_IFREG | 0644,
                                     .read = read_stream,
                                     .source = in},
                      error);
}

bool live_copy_in(struct live_copy *copy, struct error *error)
{
    const struct sandbox_fs *fs = copy->fs;
    const struct write_options options = {item_temporary_name(fs->plan->arena), .keep_time = true,
                                          .unnamed = true};
    struct live_in in = {.copy = copy, .unpacker = unpacker_for(-1, options), .top = ""};
    in.unpacker.only_on = &fs->private_devices;
    bool copied = live_copy_act_as(copy, true, error) && open_destination(&in, error) &&
                  live_copy_act_as(copy, false, error) &&
                  (copy->host ? copy_from_host(&in, error) : copy_from_stream(&in, error));
    copy->written_in = in.directory;
    fd_close(&in.unpacker.root);
    return copied;
}
