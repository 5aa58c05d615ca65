/* Gives a clean file the host's version, or removes it; see follow.h. */
#include "backends/api/classify.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/checkpoint/follow.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <unistd.h>

static int open_upper_parent(const struct followed_path *at)
{
    return fd_open_beneath(at->layer, path_parent(at->arena, at->relative), O_PATH | O_DIRECTORY);
}

struct side followed_path_side(const struct followed_path *at)
{
    auto_fd parent = open_upper_parent(at);
    return side_of(at->arena, parent, path_name(at->relative));
}

static bool is_untouched(const struct followed_path *at)
{
    const struct side now = followed_path_side(at);
    return S_ISCHR(now.mode) ? S_ISCHR(at->own.mode) : side_is_intact(&at->own, &now);
}

static void note(struct follower *follower, const struct followed_path *at, struct side new,
                 bool stale)
{
    struct arena *arena = follower->save.arena;
    struct change change = {at->path, at->host, new, .stale = stale};
    change.old.link = text_format(arena, "%s", at->host.link ? at->host.link : "");
    change.new.link = text_format(arena, "%s", new.link ? new.link : "");
    vector_push(arena, &follower->followed, change);
}

/* bx reads the host with more rights than a command has, and a write from outside the sandbox's
 * namespace would detach a mask or a grant. */
static bool is_permitted(const struct follower *follower, const struct followed_path *at)
{
    const struct plan *plan = follower->save.view->fs->plan;
    return plan_mount_at(plan, at->arena, path_join(at->arena, at->mount->target, at->relative),
                         &(const char *){0}) == at->mount &&
           plan_guard_of_change(plan, &host_tree,
                                path_join(at->arena, at->mount->source, at->relative), 0,
                                S_ISDIR(at->host.mode) ? 0 : at->host.mode) == PATH_UNGUARDED;
}

/* What a process wrote later would be lost. The kernel gives no lease on such a file. */
static bool is_open_for_writing(const struct follower *follower, int own)
{
    if (own < 0 || follower->save.view->empty || follower->request->holds_files)
        return false;
    signal(SIGIO, SIG_IGN);
    if (fcntl(own, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN;
    fcntl(own, F_SETLEASE, F_UNLCK);
    return false;
}

/* Removes the whiteouts of deletions that have been applied. Returns whether that was all. */
static bool empty_directory(struct follower *follower, const struct followed_path *at, int upper)
{
    struct save *save = &follower->save;
    auto_dir dir = dir_open(upper, path_name(at->relative));
    for (const struct dirent *inner; dir && (inner = dir_next(dir));) {
        struct change entry;
        const char *path = entry_path(at->arena, at->path, inner->d_name);
        const struct change *seen = changes_find(&save->step.baseline, path);
        if (!seen || !S_ISCHR(seen->new.mode) ||
            !S_ISCHR(side_of(at->arena, dirfd(dir), inner->d_name).mode) ||
            (chain_find(&save->whole, path, &entry) &&
             !change_is_clean(&entry, &save->live.applied, &(struct side){0})) ||
            unlinkat(dirfd(dir), inner->d_name, 0) < 0)
            return false;
        follower->request->has_uncovered = true;
    }
    return dir != NULL;
}

static bool remove_own(struct follower *follower, const struct followed_path *at, int shown)
{
    auto_fd upper = open_upper_parent(at);
    const char *name = path_name(at->relative);
    if (!is_untouched(at) || (S_ISDIR(at->own.mode) && !empty_directory(follower, at, upper)))
        return true;
    if (!S_ISCHR(at->own.mode) &&
        unlinkat(shown, name, S_ISDIR(at->own.mode) ? AT_REMOVEDIR : 0) < 0)
        return errno == ENOTEMPTY || errno == ENOENT;
    if (S_ISCHR(followed_path_side(at).mode)) {
        if (unlinkat(upper, name, 0) < 0)
            return false;
        follower->request->has_uncovered = true;
    }
    note(follower, at, (struct side){0}, false);
    return true;
}

struct replacement {
    const struct followed_path *at;
    const char *temporary;
    struct side written;
};

/* A command may have written the file during the copy, or have moved its directory. */
static bool place(void *context, const struct item *item, int parent, const char *name)
{
    struct replacement *replacement = context;
    const struct followed_path *at = replacement->at;
    auto_fd upper = open_upper_parent(at);
    replacement->written = side_of(at->arena, upper, replacement->temporary);
    const bool is_safe = replacement->written.mode && is_untouched(at) &&
                         (S_ISLNK(item->mode) || replacement->written.size == item->size);
    errno = ECANCELED;
    return is_safe && renameat(parent, replacement->temporary, parent, name) == 0;
}

static bool replace_own(struct follower *follower, const struct followed_path *at, int shown,
                        int host)
{
    const struct command_user *user = &follower->save.view->fs->user;
    struct replacement replacement = {at, item_temporary_name(at->arena)};
    const struct item item = {
        .mode = at->host.mode,
        .size = at->host.size,
        .mtime = {at->host.modified_ns / 1000000000, at->host.modified_ns % 1000000000},
        .link = at->host.link,
        .read = item_read_descriptor,
        .source = &host};
    const struct write_options options = {replacement.temporary,
                                          .keep_time = at->host.modified_ns > 0,
                                          .unnamed = true,
                                          .set_owner = user->foreign,
                                          user->uid,
                                          user->gid,
                                          place,
                                          &replacement};
    struct statfs disk;
    if (fstatfs(shown, &disk) == 0 && at->host.size > disk.f_bavail * (uint64_t)disk.f_bsize) {
        errno = ENOSPC;
        return false;
    }
    if (!item_install(&item, shown, path_name(at->relative), &options))
        return errno == ECANCELED || errno == EISDIR;
    const struct side new = followed_path_side(at);
    /* A command that is running may have read the earlier version, and write that back. */
    if (side_is_same_file(&replacement.written, &new))
        note(follower, at, new, checkpoints_have_command(follower->save.checkpoints));
    return true;
}

static int open_host_file(const struct follower *follower, const struct followed_path *at)
{
    struct stat info;
    auto_fd file = project_read_file(&follower->save.checkpoints->project, at->path);
    if (file < 0 || fstat(file, &info) < 0 || info.st_ino != at->host.inode)
        return -1;
    const bool is_readable = !follower->save.view->fs->user.foreign || (info.st_mode & S_IROTH) ||
                             (at->mount->as_owner && info.st_uid == at->mount->info.st_uid);
    return is_readable ? fd_take(&file) : -1;
}

/* A write through a shared mapping leaves the times as they were. */
static bool has_saved_bytes(struct follower *follower, const struct followed_path *at, int own)
{
    struct chain *chain = &follower->save.whole;
    struct change entry;
    if (own < 0 || !chain_find(chain, at->path, &entry))
        return true;
    auto_fd saved = kept_open_bytes(chain->kept, &entry, &entry.new);
    return saved < 0 || same_bytes(saved, own) ||
           (change_is_git_index(&entry) && same_git_index(saved, own));
}

bool follow_write(struct follower *follower, const struct followed_path *at, struct error *error)
{
    const struct sandbox_fs *fs = follower->save.view->fs;
    const bool is_copied = (S_ISREG(at->host.mode) || S_ISLNK(at->host.mode)) &&
                           !S_ISDIR(at->own.mode) && (!S_ISCHR(at->own.mode) || at->in_kept_layer);
    if ((!is_copied && at->in_kept_layer) || !is_permitted(follower, at))
        return true;
    auto_fd upper = open_upper_parent(at);
    auto_fd own = project_open_file(upper, path_name(at->relative));
    auto_fd host = S_ISREG(at->host.mode) ? open_host_file(follower, at) : -1;
    auto_fd shown = fd_open_beneath(
        fs->root, path_join(at->arena, at->mount->target + 1, path_parent(at->arena, at->relative)),
        O_PATH | O_DIRECTORY);
    if ((is_copied && S_ISREG(at->host.mode) && host < 0) || shown < 0 ||
        !devices_hold(&fs->private_devices, shown))
        return true;
    if (own >= 0 && host >= 0 && at->own.mode == at->host.mode) {
        const bool is_index = change_is_git_index(&(struct change){at->path});
        if (is_index ? same_git_index(own, host) : same_bytes(own, host)) {
            /* An apply makes nothing of what git caches in its index. */
            if (at->is_stale ? !checkpoints_have_command(follower->save.checkpoints) : !is_index)
                note(follower, at, at->own, false);
            return true;
        }
    }
    if (is_open_for_writing(follower, own)) {
        follower->save.checkpoints->shared->follows_later = true;
        return true;
    }
    if (!has_saved_bytes(follower, at, own) ||
        (is_copied ? replace_own(follower, at, shown, host) : remove_own(follower, at, shown)))
        return true;
    error_set_errno(error, "cannot update %.300s", at->path);
    if (error->number == ENOSPC)
        error_advise(error, "make room in the sandbox, or start it with a larger --disk");
    return false;
}
