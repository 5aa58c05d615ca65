/* What the two directions of `bx cp` share. */
#include "cli/store/transfer_live.h"

#include "backends/api/planner.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sys/fsuid.h>
#include <sys/param.h>
#include <unistd.h>

bool live_copy_is_abandoned(const struct live_copy *copy)
{
    return poll(&(struct pollfd){copy->client, 0, 0}, 1, 0) > 0;
}

const char *live_copy_path(const struct live_copy *copy)
{
    const struct plan *plan = copy->fs->plan;
    const char *in_home = text_after(copy->inside, "~");
    return path_clean(plan->arena, in_home && strchr("/", *in_home)
                                       ? text_format(plan->arena, "%s%s", plan->home, in_home)
                                       : path_join(plan->arena, plan->cwd, copy->inside));
}

bool path_names_contents(const char *named)
{
    auto_arena arena = {0};
    struct strings names = text_split(&arena, named, "/");
    return names.count == 0 || text_in_list(names.items[names.count - 1], ". ..", ' ');
}

bool path_names_directory(const char *named)
{
    return text_ends_with(named, "/") || path_names_contents(named);
}

/* A plan that grants nothing has no other masks, and reads nothing that could make it fail. */
struct plan_masks live_copy_own_masks(struct arena *arena)
{
    static const struct policy nothing;
    struct plan plan;
    plan_begin(&plan, arena, &nothing);
    plan_renew_masks(&plan, &(struct error){0});
    return plan.masks;
}

bool live_copy_renew_plan(const struct live_copy *copy, struct plan *plan, struct error *error)
{
    if (!plan_renew_masks(plan, error))
        return false;
    plan->host_cwd = copy->host_cwd;
    plan->judged_paths = (struct judged_paths){0};
    vector_push(plan->arena, &plan->judged_paths, copy->judged);
    plan->only_judged_paths = true;
    for_each (mask, &copy->imposed)
        vector_push(plan->arena, &plan->masks, *mask);
    return true;
}

bool live_copy_act_as(const struct live_copy *copy, bool command, struct error *error)
{
    const struct command_user *user = &copy->fs->user;
    const uid_t uid = command ? user->uid : geteuid();
    const gid_t gid = command ? user->gid : getegid();
    if (!user->foreign)
        return true;
    setfsgid(gid);
    setfsuid(uid);
    /* These calls report no failure, and return the id that is in force. */
    return ((gid_t)setfsgid(gid) == gid && (uid_t)setfsuid(uid) == uid &&
            (getgroups(0, NULL) == 0 || setgroups(0, NULL) == 0)) ||
           fail(error, "cannot act as the sandbox's user");
}

static void name_link(const struct live_copy *copy, const char *path, struct error *error)
{
    struct arena *arena = copy->fs->plan->arena;
    error_set(error, "a symbolic link is on its way");
    for (; path[1]; path = path_parent(arena, path)) {
        auto_fd link = fd_open_beneath(copy->fs->root, path + 1, O_PATH | O_NOFOLLOW);
        const char *target = link < 0 ? NULL : path_link_target(arena, link, "");
        if (!target)
            continue;
        error_set(error, "%.300s is a symbolic link, which bx does not follow", path);
        error_advise(error, "if you mean %.300s in the sandbox, name it directly",
                     path_clean(arena, path_join(arena, path_parent(arena, path), target)));
        break;
    }
    error->number = ELOOP;
}

int live_copy_open(const struct live_copy *copy, const char *path, struct stat *info,
                   struct error *error)
{
    if (is_kernel_path(path)) {
        error_set(error, "%.300s is the kernel's", path);
        return -1;
    }
    auto_fd file = fd_open_beneath(copy->fs->root, path + 1, O_PATH);
    if (file >= 0 && fstat(file, info) == 0)
        return fd_take(&file);
    if (errno == ELOOP)
        name_link(copy, path, error);
    else
        error_set_errno(error, "%.300s", path);
    return -1;
}

static ssize_t read_watched(void *source, void *into, size_t size)
{
    struct watched_item *watched = source;
    const struct item *original = watched->original;
    if (live_copy_is_abandoned(watched->copy)) {
        errno = ECANCELED;
        return -1;
    }
    if (watched->left == 0)
        return 0;
    ssize_t got = original->read(original->source, into, MIN(size, watched->left));
    if (got > 0)
        watched->left -= (uint64_t)got;
    if (got != 0)
        return got;
    watched->has_shrunk = true;
    errno = ENODATA;
    return -1;
}

void watched_item_init(struct watched_item *watched, const struct live_copy *copy,
                       const struct item *original)
{
    *watched = (struct watched_item){*original, original, copy, original->size};
    watched->item.read = read_watched;
    watched->item.source = watched;
}
