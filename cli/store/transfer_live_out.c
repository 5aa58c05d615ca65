/* `bx cp` out of a sandbox, to a file, a directory or a stream. The files take the way that those
 * of --copy-out do. */
#include "backends/api/classify.h"
#include "backends/api/host_files.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/transfer_internal.h"
#include "cli/store/transfer_live.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <time.h>
#include <unistd.h>

/* The sandbox is read with the command's rights, and the host is written with the user's. */
struct live_out {
    struct out_copy out;
    struct live_copy *copy;
    const char *path;
    struct stat info;
    const char *name; /* what it is called in a directory or an archive; "" for only its contents */
};

static bool act_as_command(const struct out_copy *out, bool command, struct error *error)
{
    return live_copy_act_as(((const struct live_out *)out)->copy, command, error);
}

static bool take_item(struct sink *sink, const struct item *item, struct error *error)
{
    struct live_out *live = (struct live_out *)sink;
    struct watched_item watched;
    watched_item_init(&watched, live->copy, item);
    if (live_copy_is_abandoned(live->copy))
        return fail(error, "it was interrupted");
    const bool had_refusal = *live->out.refusal.message;
    bool taken =
        act_as_command(&live->out, false, error) && out_copy_filter(sink, &watched.item, error);
    if (watched.has_shrunk && (!taken || !had_refusal)) {
        struct error *cause = taken ? &live->out.refusal : error;
        error_set(cause, "%.300s shrank while it was read", item->path);
        error_advise(cause, "copy it again once nothing writes to it");
    }
    return act_as_command(&live->out, true, error) && taken;
}

struct stream_sink {
    struct sink sink;
    const struct live_out *live;
    struct tar_sink tar;
};

static bool write_bytes(struct sink *sink, const struct item *item, struct error *error)
{
    const int stream = ((struct stream_sink *)sink)->live->copy->stream;
    char chunk[65536];
    for (ssize_t got; (got = item->read(item->source, chunk, sizeof chunk)) != 0;)
        if (got < 0 || !fd_write_all(stream, chunk, (size_t)got))
            return fail_errno(error, "%s", got < 0 ? "cannot read it" : "cannot write it");
    return true;
}

static bool write_entry(struct sink *sink, const struct item *item, struct error *error)
{
    struct stream_sink *stream = (struct stream_sink *)sink;
    auto_arena arena = {0};
    struct item named = *item;
    named.path = path_join(&arena, stream->live->name, item->path);
    return stream->tar.sink.take(&stream->tar.sink, &named, error);
}

static bool copy_to_stream(struct live_out *live, struct error *error)
{
    struct out_copy *out = &live->out;
    struct error later;
    const bool is_tree = S_ISDIR(live->info.st_mode);
    struct stream_sink stream = {{is_tree ? write_entry : write_bytes}, live};
    const struct item top = {.path = "", .mode = live->info.st_mode, .mtime = live->info.st_mtim};
    if (is_tree && live->copy->to_terminal) {
        error_set(error, "a directory is sent as a tar archive, and the output is a terminal");
        return fail_advising(error, "redirect it, or pipe it to tar");
    }
    if (is_tree && !tar_sink_open(&stream.tar, live->copy->stream, false, error))
        return false;
    /* No host path is the same as this, or holds it. */
    out->destination = "";
    out->outside = true;
    out->next = &stream.sink;
    bool copied = (!is_tree || !*live->name || write_entry(&stream.sink, &top, error)) &&
                  out_copy_read(out->fs, out, live->path, error);
    out->next = NULL;
    return (!is_tree || tar_sink_close(&stream.tar, copied ? error : &later)) && copied;
}

/* Follows cp: a directory that exists gets the source under its name, and any other destination is
 * the new name. */
static bool choose_destination(struct live_out *live, const char *real, struct error *error)
{
    struct out_copy *out = &live->out;
    struct arena *arena = out->plan.arena;
    const bool is_tree = S_ISDIR(live->info.st_mode);
    struct stat info;
    const bool exists = lstat(real, &info) == 0;
    if (exists && S_ISDIR(info.st_mode)) {
        out->chosen = real;
        out->destination = is_tree ? path_join(arena, real, live->name) : real;
        out->renamed = is_tree ? NULL : live->name;
        return true;
    }
    if (exists && is_tree)
        return fail(error, "a directory cannot replace a file");
    if (!is_tree && path_names_directory(live->copy->host))
        return fail(error, "there is no directory %.300s", real);
    if (exists && !S_ISREG(info.st_mode)) {
        error_set(error, "the destination is neither a file nor a directory");
        return fail_advising(error, "name - as the destination, and redirect the output");
    }
    out->chosen = out->destination = is_tree ? real : path_parent(arena, real);
    out->renamed = is_tree ? NULL : path_name(real);
    return true;
}

static bool protect_destination(struct out_copy *out, struct error *error)
{
    struct plan *plan = &out->plan;
    return plan_protect_output(plan, out->chosen, false, error) &&
           (out->renamed ? plan_can_guard_hooks(plan, out_copy_target(out, plan->arena, ""), error)
                         : out_protect_directory(plan, out->destination, error));
}

/* A new directory for a tree gets its source's mode, and the owner that its files will get. */
static bool write_destination(struct live_out *live, int parent, struct error *error)
{
    const char *name = path_name(live->out.destination);
    const bool made = S_ISDIR(live->info.st_mode) &&
                      mkdirat(parent, name, (live->info.st_mode & 0777) | S_IRWXU) == 0;
    struct stat above;
    if (made && fstat(parent, &above) == 0)
        item_chown(parent, name,
                   &(struct write_options){
                       .set_owner = geteuid() == 0, .uid = above.st_uid, .gid = above.st_gid});
    const bool written = out_copy_to_directory(&live->out, live->path, parent, error);
    if (made && !written)
        unlinkat(parent, name, AT_REMOVEDIR);
    return written;
}

static bool copy_to_host(struct live_out *live, const struct origin *origin, struct error *error)
{
    struct out_copy *out = &live->out;
    struct plan *plan = &out->plan;
    plan->copies_out = true;
    const char *real = live_copy_renew_plan(live->copy, plan, error)
                           ? plan_resolve_output(plan, live->copy->host, error)
                           : NULL;
    if (!real || !choose_destination(live, real, error) || !protect_destination(out, error))
        return false;
    if (plan_is_own_path(plan, out->destination))
        return fail(error, "%s belongs to bx itself", out->destination);
    const char *below = origin->host_path ? path_below(origin->host_path, out->destination) : NULL;
    out->outside = below && (*below || out->renamed);
    out->to_directory = true;
    /* The user asks for the host's files to be replaced, unless they change during the copy. */
    plan->layers = NULL;
    clock_gettime(CLOCK_REALTIME, &plan->planned_at);
    auto_fd parent = fd_open(AT_FDCWD, path_parent(plan->arena, out->destination),
                             O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (parent < 0)
        return fail_errno(error, "cannot write to %s", out->destination);
    if (!write_destination(live, parent, error))
        return false;
    if (!out->renamed || out->run->left_out.count == 0 || *out->refusal.message)
        return true;
    /* A copy of one file that is left out has failed. */
    error_set(error, "%s", out->run->left_out.items[--out->run->left_out.count]);
    return fail_advising(error, "to read it, name - as the destination");
}

static bool copy_source(struct live_out *live, struct error *error)
{
    struct out_copy *out = &live->out;
    const struct plan *plan = out->fs->plan;
    struct origin origin = {live->path};
    origin.mount = plan_mount_at(plan, plan->arena, live->path, &origin.host_path);
    if (!act_as_command(out, true, error))
        return false;
    auto_fd found = live_copy_open(live->copy, live->path, &live->info, error);
    if (found < 0 || !act_as_command(out, false, error))
        return false;
    if (origin.host_path && plan_stand_in(plan, origin.mount->source, origin.host_path))
        return fail(error, "it is hidden or rewritten, and the sandbox has only a stand-in for it");
    if (!S_ISDIR(live->info.st_mode) && !S_ISREG(live->info.st_mode))
        return fail(error, "it is neither a file nor a directory");
    if (!S_ISDIR(live->info.st_mode) && path_names_directory(live->copy->inside))
        return fail(error, "it is not a directory");
    return live->copy->host ? copy_to_host(live, &origin, error) : copy_to_stream(live, error);
}

bool live_copy_out(struct live_copy *copy, struct error *error)
{
    const struct sandbox_fs *fs = copy->fs;
    struct out_run run = {0};
    struct live_out live = {.out = {.sink.take = take_item,
                                    .fs = fs,
                                    .plan = plan_duplicate(fs->plan),
                                    .temporary = item_temporary_name(fs->plan->arena),
                                    .act_as_command = act_as_command,
                                    .bytes_left = 2 * fs->plan->policy->disk_bytes,
                                    .run = &run},
                            .copy = copy,
                            .path = live_copy_path(copy)};
    live.name = path_names_contents(copy->inside) ? "" : path_name(live.path);
    bool copied = copy_source(&live, error);
    if (copied && *live.out.refusal.message)
        *error = live.out.refusal;
    transfer_out_finish(&run);
    copy->left_out = run.left_out;
    return copied && !*live.out.refusal.message;
}
