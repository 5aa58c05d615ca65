/* --copy-in: copies files into the private layer of a sandbox that has not started. */
#include "backends/api/classify.h"
#include "backends/api/host_files.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/units.h"
#include "cli/store/transfer.h"
#include "cli/store/transfer_source.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

/* The state of one --copy-in. It is a sink that filters items and passes them on to `unpacker`. */
struct in_copy {
    struct sink sink;
    struct unpacker unpacker;
    struct plan plan;
};

/* Returns the plan's first mount at /work. Any later mount there is a grant. */
static const struct plan_mount *workspace_mount(const struct plan *plan)
{
    for_each (mount, &plan->mounts)
        if (text_equal(mount->target, WORK_DIRECTORY))
            return mount;
    return NULL;
}

/* Returns the grant that covers `path` in /work, or NULL. */
static const struct plan_mount *grant_over(const struct plan *plan, struct arena *arena,
                                           const char *path, const char **host_path)
{
    const struct plan_mount *mount =
        plan_mount_at(plan, arena, path_join(arena, WORK_DIRECTORY, path), host_path);
    return mount == workspace_mount(plan) ? NULL : mount;
}

static bool is_tmpfs(const struct plan_mount *mount)
{
    return mount->kind == MOUNT_SCRATCH || mount->kind == MOUNT_TMPFS;
}

static bool refuse_grant(const char *path, const struct plan_mount *grant, struct error *error)
{
    error_set(error, "%.300s would land in what is mounted at %s, outside the run's own workspace",
              path, grant->target);
    return fail_advising(error, "mount that elsewhere, or leave the path out of what is copied");
}

/* A file is not copied if a grant already shows it at that path. */
static bool is_shown_already(struct sink *sink, const char *path, const char *host_path)
{
    const struct in_copy *copy = (struct in_copy *)sink;
    auto_arena arena = {0};
    const char *shown;
    return grant_over(&copy->plan, &arena, path, &shown) && shown && text_equal(shown, host_path);
}

static bool filter_item(struct sink *sink, const struct item *item, struct error *error)
{
    struct in_copy *copy = (struct in_copy *)sink;
    auto_arena arena = {0};
    const char *unused;
    const char *path = item_clean_path(&arena, item->path);
    const struct plan_mount *grant = path ? grant_over(&copy->plan, &arena, path, &unused) : NULL;
    /* A tmpfs is as private as the workspace, and is the only mount that a file may cross into. */
    copy->unpacker.one_mount = !grant;
    if (grant && !is_tmpfs(grant)) {
        /* A directory entry for the mount point itself needs nothing written. */
        return (S_ISDIR(item->mode) && !item->hard_link && S_ISDIR(grant->info.st_mode) &&
                text_equal(grant->target, path_join(&arena, WORK_DIRECTORY, path))) ||
               refuse_grant(path, grant, error);
    }
    return copy->unpacker.sink.take(&copy->unpacker.sink, item, error);
}

static bool copy_source(struct in_copy *copy, const char *named, int input, struct error *error)
{
    struct plan *plan = &copy->plan;
    uint64_t disk = plan->policy->disk_bytes;
    struct archive_limits limits = {disk, disk / (4 * KIB), "raise it with --disk"};
    if (text_equal(named, "-"))
        return isatty(input) ? fail(error, "standard input is a terminal, not an archive")
                             : archive_extract_fd(input, &limits, &copy->sink, error);
    const char *source = plan_resolve_input(plan, named, error);
    if (!source)
        return false;
    auto_fd parent =
        fd_open(AT_FDCWD, path_parent(plan->arena, source), O_PATH, RESOLVE_NO_SYMLINKS);
    auto_fd found = parent < 0 ? -1 : fd_open_beneath(parent, path_name(source), O_PATH);
    struct stat info;
    if (found < 0 || fstat(found, &info) < 0)
        return fail_errno(error, "cannot read it");
    if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode))
        return fail(error, "it is neither a file nor a directory");
    if (S_ISREG(info.st_mode) && archive_is_named(path_name(named), ARCHIVE_SUFFIXES)) {
        auto_fd file = open(fd_name(found).path, O_RDONLY | O_CLOEXEC);
        return file < 0 ? fail_errno(error, "cannot read it")
                        : archive_extract_fd(file, &limits, &copy->sink, error);
    }
    /* A link may point anywhere. It is the user's own, and in the sandbox it reaches only what the
     * sandbox has. */
    copy->unpacker.any_link = true;
    struct host_source tree = {
        .next = &copy->sink, .plan = plan, .path = source, .skips = is_shown_already};
    return host_source_read(&tree, parent, error);
}

static bool check_workspace(const struct plan *plan, struct error *error)
{
    const char *unused;
    const struct plan_mount *grant = grant_over(plan, plan->arena, "", &unused);
    if (grant && !is_tmpfs(grant))
        return refuse_grant("it", grant, error);
    return workspace_mount(plan)->kind != MOUNT_RW || fail(error, "the workspace is the host's");
}

bool transfer_in(const struct sandbox_fs *fs, const char *source, int input, struct error *error)
{
    auto_fd work = fd_open_beneath(fs->root, &WORK_DIRECTORY[1], O_PATH | O_DIRECTORY);
    struct write_options options = {item_temporary_name(fs->plan->arena), .keep_time = true,
                                    .set_owner = fs->user.foreign, .uid = fs->user.uid,
                                    .gid = fs->user.gid};
    struct in_copy copy = {.sink.take = filter_item,
                           .unpacker = unpacker_for(work, options),
                           .plan = plan_duplicate(fs->plan)};
    /* Nothing that is copied in can be changed on the host. */
    copy.plan.guards_host = false;
    if (check_workspace(fs->plan, error) && copy_source(&copy, source, input, error))
        return true;
    if (error->number == ENOSPC)
        error_advise(error,
                     "raise the limit with --disk, or the size of the --tmpfs that it lands in");
    if (error->number == EBUSY || error->number == EROFS || error->number == EXDEV)
        error_advise(error, "a hidden file or a grant is in its place; see --hide, or add -w none");
    return fail_within(error, "cannot copy in %s", source);
}
