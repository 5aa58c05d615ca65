/* Decides which of the files that --copy-out has read may be written to the destination. */
#include "backends/api/classify.h"
#include "backends/api/planner.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/transfer_internal.h"

#include <fcntl.h>
#include <linux/openat2.h>

static bool looks_same(const struct item *item, const struct stat *info)
{
    return (item->mode & S_IFMT) == (info->st_mode & S_IFMT) &&
           (S_ISDIR(item->mode) ||
            ((S_ISLNK(item->mode) || item->size == (uint64_t)info->st_size) &&
             item->mtime.tv_sec == info->st_mtim.tv_sec &&
             item->mtime.tv_nsec == info->st_mtim.tv_nsec));
}

/* Returns whether an item lies in the destination, which must not be copied into itself. What the
 * command wrote there is copied all the same. A first walk finds those files, before any of the
 * host's is replaced. */
static bool shows_destination(const struct out_copy *copy, const struct origin *origin,
                              const char *target)
{
    return !copy->outside && origin->host_path &&
           path_below(origin->host_path, copy->destination) &&
           (!copy->to_directory || !text_equal(origin->host_path, target));
}

static void note_if_written(struct out_copy *copy, const struct origin *origin,
                            const struct item *item)
{
    struct arena *arena = copy->plan.arena;
    struct stat info;
    if (lstat(origin->host_path, &info) < 0 || !looks_same(item, &info))
        vector_push(arena, &copy->written, text_format(arena, "%s", item->path));
}

/* Both walks have the same order, so the path is usually the next one in the list. */
static bool was_written(struct out_copy *copy, const char *path)
{
    const struct strings *written = &copy->written;
    for (size_t i = 0; i < written->count; i++) {
        size_t at = (copy->next_written + i) % written->count;
        if (text_equal(written->items[at], path)) {
            copy->next_written = at + 1;
            return true;
        }
    }
    return false;
}

/* The destination as it will be after the copy. */
struct copied_tree {
    struct tree_reader reader;
    const struct out_copy *copy;
    const char *item; /* the path inside of the file that is judged */
};

static int open_copied(const struct tree_reader *reader, const char *host_path)
{
    const struct copied_tree *tree = (const struct copied_tree *)reader;
    const struct out_copy *copy = tree->copy;
    auto_arena arena = {0};
    const char *relative = path_below(host_path, copy->destination);
    if (!relative)
        return host_tree.open(&host_tree, host_path);
    if (copy->renamed)
        return text_equal(relative, copy->renamed)
                   ? open_regular_beneath(copy->fs->root, tree->item + 1)
                   : host_tree.open(&host_tree, host_path);
    return open_regular_beneath(copy->fs->root, path_join(&arena, copy->inside, relative) + 1);
}

static bool may_write(const struct out_copy *copy, const struct origin *origin,
                      const struct item *item, const char *target)
{
    struct copied_tree tree = {{open_copied}, copy, origin->inside};
    /* The command has written to that very file of the host's. */
    if (origin->host_path && text_equal(origin->host_path, target) &&
        origin->mount->kind == MOUNT_RW)
        return false;
    if (!plan_guard_of_copy(&copy->plan, &tree.reader, copy->chosen, target, item->mode))
        return true;
    out_copy_skip(copy, target,
                  "it is hidden, or could run code on the host; a tar file can have it");
    return false;
}

static bool is_repository(const char *path)
{
    auto_fd directory = fd_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    const char *const signs[] = {".git", "HEAD"};
    for_each_in (sign, signs)
        if (directory >= 0 &&
            fstatat(directory, *sign, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0)
            return true;
    return false;
}

/* Each repository below the destination gets its masks as the copy reaches it, so the destination
 * is not searched. One that cannot be guarded gets no file, and costs none of the others. */
static void protect_repository(struct out_copy *copy, const char *target)
{
    struct plan *plan = &copy->plan;
    struct error error;
    const char *root = text_format(plan->arena, "%s", target);
    if (plan_protect_output(plan, root, false, &error) && plan_can_guard_hooks(plan, root, &error))
        return;
    plan_add_mask(plan, MASK_HIDE, root, NULL);
    out_copy_refuse(copy, &error);
}

bool out_copy_filter(struct sink *sink, const struct item *item, struct error *error)
{
    struct out_copy *copy = (struct out_copy *)sink;
    auto_arena arena = {0};
    struct origin origin = out_copy_origin(copy, &arena, item->path);
    const char *target = out_copy_target(copy, &arena, item->path);
    if (copy->to_directory && !copy->scan_only && S_ISDIR(item->mode) && is_repository(target))
        protect_repository(copy, target);
    bool shown = shows_destination(copy, &origin, target);
    if (copy->scan_only && shown)
        note_if_written(copy, &origin, item);
    if (copy->scan_only || (shown && !was_written(copy, item->path)) ||
        (copy->to_directory && !may_write(copy, &origin, item, target)))
        return true;
    if (S_ISLNK(item->mode) && !item_link_stays_inside(item->path, item->link)) {
        error_set(error, "%.300s points outside, to %.300s", item->path, item->link);
        return out_copy_refuse(copy, error);
    }
    if (item->size > copy->bytes_left) {
        error_set(error, "%.300s is past the limit on size, which is twice --disk", item->path);
        return fail_advising(error, "raise it with --disk");
    }
    copy->bytes_left -= item->size;
    struct item placed = *item;
    placed.path = copy->renamed ? copy->renamed : item->path;
    /* One file that cannot be put in a directory is no reason to lose the others. */
    return copy->next->take(copy->next, &placed, error) ||
           (copy->to_directory && out_copy_refuse(copy, error));
}
