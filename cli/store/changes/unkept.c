/* Reports what a command has written that is not kept, and stops an apply from deleting the host's
 * copy of anything that was moved there. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/step.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/xattr.h>

enum { MOST_NOTED = 100, DEEPEST = 64 };

void step_leave_out(struct step *step, const char *path, const char *why)
{
    if (step->left_out.count < MOST_NOTED)
        vector_push(step->kept.arena, &step->left_out,
                    text_format(step->kept.arena, "%.300s: %s", path, why));
}

static void note(struct step *step, const char *what, const char *hint)
{
    result_notice(step->result, step->kept.arena, (struct notice){NOTICE_NOT_KEPT, what, hint});
}

/* Only the user.* attributes count. The others belong to the file system or a security module. */
static bool has_user_attributes(int file)
{
    char names[4096];
    ssize_t length = flistxattr(file, names, sizeof names);
    for (const char *at = names; at < names + length; at += strlen(at) + 1)
        if (text_after(at, "user.") && !text_after(at, "user.overlay."))
            return true;
    return false;
}

void step_note_attributes(struct step *step, const char *path, const struct side *side, int file)
{
    auto_arena arena = {0};
    if (side->mode & (S_ISUID | S_ISGID))
        note(step, text_format(&arena, "the setuid or setgid bit of %s", path), NULL);
    if (side->links > 1)
        note(step, text_format(&arena, "the hard link of %s", path), NULL);
    if (has_user_attributes(file))
        note(step, text_format(&arena, "the extended attributes of %s", path), NULL);
}

/* Adds the files of a tree to `lost`. Returns whether the tree has anything other than directories
 * and mount points, which bx may have created. */
static bool collect_written_files(struct step *step, int parent, const char *name, int depth)
{
    struct stat info;
    auto_fd handle = fd_open(parent, name, O_PATH | O_NOFOLLOW, RESOLVE_NO_XDEV);
    if (handle < 0 || fstat(handle, &info) < 0 ||
        (info.st_mode == (S_IFREG | 0444) && info.st_size == 0))
        return false;
    if (S_ISREG(info.st_mode))
        vector_push(
            step->kept.arena, &step->lost,
            {{.size = (uint64_t)info.st_size, .modified_ns = nanoseconds_of(info.st_mtim)}});
    if (!S_ISDIR(info.st_mode))
        return S_ISREG(info.st_mode) || S_ISLNK(info.st_mode);
    auto_dir dir = depth < DEEPEST ? dir_open(handle, ".") : NULL;
    bool any = !dir;
    for (const struct dirent *entry; dir && (entry = dir_next(dir));)
        any |= collect_written_files(step, dirfd(dir), entry->d_name, depth + 1);
    return any;
}

static bool is_own_git_config(const struct plan *plan, int directory, const char *name)
{
    auto_arena arena = {0};
    auto_fd file = plan->git_config && text_equal(name, ".gitconfig")
                       ? project_open_file(directory, name)
                       : -1;
    const char *text = file < 0 ? NULL : fd_read_all(&arena, file, strlen(plan->git_config), NULL);
    return text && text_equal(text, plan->git_config);
}

void step_note_other_writes(struct step *step, const struct sandbox_fs *fs)
{
    for_each (mount, &fs->plan->mounts) {
        auto_arena arena = {0};
        auto_fd top = mount->workspace || mount->git_dir ? -1 : sandbox_fs_open_writes(fs, mount);
        auto_dir dir = top < 0 ? NULL : dir_open(top, ".");
        for (const struct dirent *entry; dir && (entry = dir_next(dir));)
            if (!is_own_git_config(fs->plan, top, entry->d_name) &&
                collect_written_files(step, top, entry->d_name, 0))
                note(step, path_join(&arena, mount->target, entry->d_name),
                     "only the workspace is kept; see --copy-out and --cache");
    }
}

static int by_size_and_time(const void *a, const void *b)
{
    return side_order(&((const struct lost_file *)a)->side, &((const struct lost_file *)b)->side);
}

static struct lost_file *find_lost(const struct step *step, const struct side *side)
{
    return S_ISREG(side->mode) && side->size > 0
               ? bsearch(&(struct lost_file){*side}, step->lost.items, step->lost.count,
                         sizeof *step->lost.items, by_size_and_time)
               : NULL;
}

/* Drops the deletion of a file whose bytes only an earlier step has. The file and its directories
 * stay as that step left them. */
static void undo_deletion(struct step *step, struct change *own)
{
    step_leave_out(step, own->path, "its deletion, since its bytes may be in what is not kept");
    for (; own && !S_ISDIR(own->new.mode) && !own->reverted;
         own = changes_find_parent(&step->own, own)) {
        struct change *change = changes_find(&step->kept.changes, own->path);
        if (own->new.mode)
            step_leave_out(step, own->path, "the directory that it replaces has to stay");
        if (!chain_find(step->chain, own->path, change))
            change->new = change->old;
        change->path = own->path;
        own->reverted = true;
    }
}

static void drop_undone(struct step *step)
{
    struct changes rest = {0};
    for_each (change, &step->kept.changes) {
        const struct change *own = changes_find(&step->own, change->path);
        if (!own || !own->reverted || S_ISDIR(change->new.mode))
            vector_push(step->kept.arena, &rest, *change);
    }
    step->kept.changes = rest;
}

void step_hold_back_deletions(struct step *step)
{
    if (step->lost.count == 0)
        return;
    qsort(step->lost.items, step->lost.count, sizeof *step->lost.items, by_size_and_time);
    for_each (own, &step->own) {
        struct lost_file *lost = find_lost(step, &own->old);
        if (lost)
            lost->explained = true;
    }
    /* Anything else that is left out of the project may have been made of any of its files. */
    bool unexplained = false;
    for_each (lost, &step->lost)
        unexplained |= lost->in_project && !lost->explained;
    for_each (own, &step->own) {
        struct change earlier;
        const struct lost_file *lost = find_lost(step, &own->old);
        /* If a file is copied to /tmp and then edited, the copy is a backup, not a rename. */
        if (!(lost && (lost->in_project || !own->new.mode)) &&
            !(unexplained && own->new.size < own->old.size))
            continue;
        if (!own->new.mode &&
            chain_find(step->live ? step->live->sealed : step->chain, own->path, &earlier) &&
            change_kind(&earlier))
            undo_deletion(step, own);
        else if (S_ISREG(changes_find(&step->kept.changes, own->path)->old.mode))
            changes_find(&step->kept.changes, own->path)->held_back = true;
    }
    drop_undone(step);
}
