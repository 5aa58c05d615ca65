/* --copy-out: checks a destination before the run, and writes a tar file or a directory there
 * once the command has ended. */
#include "backends/api/classify.h"
#include "backends/api/host_files.h"
#include "backends/api/planner.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/transfer.h"
#include "cli/store/transfer_internal.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

static bool is_tar(const char *destination)
{
    return archive_is_named(destination, ".tar .tar.gz .tgz");
}

/* A destination that cannot be protected is refused before the run, when there is no work to lose
 * yet. */
static bool can_protect(const struct plan *plan, const char *destination, struct error *error)
{
    struct plan guarded = plan_duplicate(plan);
    return is_tar(destination) || out_protect_directory(&guarded, destination, error);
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
    else if (real && can_protect(plan, real, error))
        return real;
    error_prefix(error, "cannot copy out to %s", named);
    return NULL;
}

static bool out_to_tar(const struct sandbox_fs *fs, struct out_copy *copy, const char *path,
                       int parent, struct error *error)
{
    struct tar_sink tar;
    struct error later;
    const char *temporary = copy->temporary;
    auto_fd file = openat(parent, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        return fail_errno(error, "cannot write %s", copy->destination);
    copy->next = &tar.sink;
    bool written = tar_sink_open(&tar, file, !text_ends_with(copy->destination, ".tar"), error);
    if (written) {
        written = out_copy_read(fs, copy, path, error);
        written &= tar_sink_close(&tar, written ? error : &later);
    }
    if (written && !out_copy_place(copy, NULL, parent, path_name(copy->destination)))
        written = fail_errno(error, "cannot write %s", copy->destination);
    unlinkat(parent, temporary, 0);
    copy->next = NULL;
    return written;
}

bool out_copy_to_directory(struct out_copy *copy, const char *path, int parent, struct error *error)
{
    const char *name = path_name(copy->destination);
    struct stat owner;
    /* Files that root copies out belong to the owner of the directory. */
    struct write_options options = {copy->temporary, .keep_time = true,
                                    .unnamed = copy->act_as_command != NULL,
                                    .place = out_copy_place, .context = copy};
    bool made = mkdirat(parent, name, 0777) == 0;
    auto_fd root = fd_open_beneath(parent, name, O_PATH | O_DIRECTORY);
    if (root < 0 || fstat(made ? parent : root, &owner) < 0)
        return fail_errno(error, "cannot write to %s", copy->destination);
    options.set_owner = geteuid() == 0;
    options.uid = owner.st_uid;
    options.gid = owner.st_gid;
    struct unpacker unpacker = unpacker_for(root, options);
    copy->next = &unpacker.sink;
    bool copied = item_chown(root, "", &options) && out_copy_read(copy->fs, copy, path, error);
    copy->next = NULL;
    if (!copied && made)
        unlinkat(parent, name, AT_REMOVEDIR);
    return copied;
}

static bool overlaps_grant(const struct plan *plan, const char *path)
{
    for_each (mount, &plan->mounts)
        if (mount->searched && mount->source &&
            (path_below(path, mount->source) || path_below(mount->source, path)))
            return true;
    return false;
}

/* The host may have changed since a live sandbox's last command. A grant that cannot be searched is
 * no reason to lose a copy that goes elsewhere. */
static bool protect_destination(struct out_copy *copy, struct error *error)
{
    if (copy->run->ends_live_sandbox && !plan_renew_masks(&copy->plan, error) &&
        overlaps_grant(&copy->plan, copy->destination))
        return false;
    return out_protect_directory(&copy->plan, copy->destination, error);
}

bool transfer_out(const struct sandbox_fs *fs, const char *path, const char *destination,
                  struct out_run *run, struct error *error)
{
    struct arena *arena = fs->plan->arena;
    const char *inside = path_clean(arena, path_join(arena, fs->plan->cwd, path));
    struct out_copy copy = {.sink.take = out_copy_filter,
                            .fs = fs,
                            .plan = plan_duplicate(fs->plan),
                            .temporary = item_temporary_name(arena),
                            .destination = destination,
                            .chosen = destination,
                            .to_directory = !is_tar(destination),
                            .bytes_left = 2 * fs->plan->policy->disk_bytes,
                            .run = run};
    /* With --write, the command may have replaced a part of this path with a link. */
    auto_fd parent = fd_open(AT_FDCWD, path_parent(arena, destination), O_PATH | O_DIRECTORY,
                             RESOLVE_NO_SYMLINKS);
    bool copied = parent < 0          ? fail_errno(error, "cannot write to %s", destination)
                  : copy.to_directory ? protect_destination(&copy, error) &&
                                            out_copy_to_directory(&copy, inside, parent, error)
                                      : out_to_tar(fs, &copy, inside, parent, error);
    if (copied && *copy.refusal.message)
        *error = copy.refusal;
    return (copied && !*copy.refusal.message) || fail_within(error, "cannot copy out %s", path);
}
