/* Moves a file that --copy-out has written to its name, without destroying a version that the host
 * has saved there since the run began. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/apply.h"
#include "cli/store/transfer_internal.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { MOST_SLEEPS = 200, SLEEP_US = 250 };

static int by_identity(const void *a, const void *b)
{
    const struct side *first = a;
    const struct side *second = b;
    return first->inode == second->inode ? side_order(a, b) : first->inode < second->inode ? -1 : 1;
}

/* Records a file whose ctime bx itself changes, so that this is not taken for the host's edit. */
static void remember(struct out_run *run, struct arena *arena, const struct side *side)
{
    struct side *own = arena_alloc(arena, sizeof *own);
    *own = *side;
    tsearch(own, &run->own_files, by_identity);
}

/* Files get their times from a clock that moves in ticks. After the next tick, whatever the command
 * writes has a later time than `command_began`. */
void transfer_out_begin(struct out_run *run)
{
    struct timespec tick;
    clock_gettime(CLOCK_REALTIME, &run->command_began);
    for (int sleeps = 0; sleeps < MOST_SLEEPS && clock_gettime(CLOCK_REALTIME_COARSE, &tick) == 0 &&
                         nanoseconds_of(tick) <= nanoseconds_of(run->command_began);
         sleeps++)
        usleep(SLEEP_US);
}

static void leave_in_arena(void *side)
{
    (void)side;
}

void transfer_out_finish(struct out_run *run)
{
    tdestroy(run->own_files, leave_in_arena);
    run->own_files = NULL;
}

static bool host_has_changed(const struct out_copy *copy, const struct side *host, int64_t since)
{
    return host->changed_ns > since && !tfind(host, &copy->run->own_files, by_identity);
}

/* Returns whether the file in the sandbox is still as the command found it. */
static bool is_untouched(const struct out_copy *copy, const struct item *item)
{
    auto_arena arena = {0};
    struct origin origin = out_copy_origin(copy, &arena, item->path);
    bool whole = true;
    auto_fd layer = origin.host_path && origin.mount->kind == MOUNT_COW
                        ? sandbox_fs_open_layer(copy->fs, origin.mount, &whole)
                        : -1;
    const char *relative = layer < 0 ? NULL : path_below(origin.host_path, origin.mount->source);
    /* The host's edits show through an overlay, so there the times alone do not tell who wrote. */
    if (relative && !whole) {
        auto_fd written = fd_open_beneath(layer, relative, O_PATH | O_NOFOLLOW);
        if (written < 0 && errno == ENOENT)
            return true;
    }
    return nanoseconds_of(item->mtime) < nanoseconds_of(copy->plan.planned_at) &&
           nanoseconds_of(item->ctime) < nanoseconds_of(copy->run->command_began);
}

/* Returns whether the host has changed its file since the earlier step that the item is from. */
static bool is_outdated_step(const struct out_copy *copy, const struct item *item,
                             const struct side *host)
{
    auto_arena arena = {0};
    const struct layers *layers = copy->plan.layers;
    struct origin origin = out_copy_origin(copy, &arena, item->path);
    if (!origin.host_path || !layers_of_mount(&copy->plan, origin.mount) ||
        !text_equal(origin.host_path, path_join(&arena, copy->destination, item->path)))
        return false;
    int64_t kept = layers->changed_at(layers, origin.mount,
                                      path_below(origin.host_path, origin.mount->source));
    return kept && host_has_changed(copy, host, kept) && is_untouched(copy, item);
}

static bool have_same_content(int parent, const char *a, const char *b)
{
    auto_arena arena = {0};
    struct side first = side_of(&arena, parent, a);
    struct side second = side_of(&arena, parent, b);
    auto_fd first_file = project_open_file(parent, a);
    auto_fd second_file = project_open_file(parent, b);
    return first.mode == second.mode && first.size == second.size &&
           (S_ISLNK(first.mode) ? text_equal(first.link, second.link)
                                : same_bytes(first_file, second_file));
}

/* The host's version keeps the name. The other gets a new one, unless it is the same, or `is_spare`
 * says that the command has not changed it. */
static bool keep_both(struct out_copy *copy, const struct item *item, bool is_spare, int parent,
                      const char *name)
{
    auto_arena arena = {0};
    struct error error;
    const char *target =
        item ? path_join(&arena, copy->destination, item->path) : copy->destination;
    if (have_same_content(parent, copy->temporary, name))
        return unlinkat(parent, copy->temporary, 0) == 0;
    if (is_spare) {
        out_copy_skip(
            copy, target,
            "it has been changed on the host, and the sandbox's copy is from before the run");
        return unlinkat(parent, copy->temporary, 0) == 0;
    }
    const char *other = conflict_name(&arena, name, text_unique_id(&arena));
    if (!rename_to_free_name(parent, copy->temporary, other))
        return false;
    out_copy_skip(copy, target,
                  text_format(&arena,
                              "the host has changed it too; the command's is beside it as %s",
                              other));
    error_set(&error, "%.300s was changed on the host during the run, and stays as it is", target);
    error_advise(&error, "merge the command's version, %s, into it", other);
    return out_copy_refuse(copy, &error);
}

/* Returns whether the host's file, now under the temporary name, is still the one that was
 * checked. If it is not, it gets its name back. */
static bool check_displaced(const struct out_copy *copy, const struct side *expected, int parent,
                            const char *name)
{
    auto_arena arena = {0};
    bool busy = file_is_being_written(parent, copy->temporary);
    struct side displaced = side_of(&arena, parent, copy->temporary);
    if (!busy && side_is_same_file(expected, &displaced))
        return true;
    renameat2(parent, copy->temporary, parent, name, RENAME_EXCHANGE);
    return false;
}

bool out_copy_place(void *context, const struct item *item, int parent, const char *name)
{
    auto_arena arena = {0};
    struct out_copy *copy = context;
    const char *temporary = copy->temporary;
    if (copy->plan.policy->copy_out.count > 1) {
        struct side own = side_of(&arena, parent, temporary);
        remember(copy->run, copy->plan.arena, &own);
    }
    if (rename_to_free_name(parent, temporary, name))
        return true;
    if (errno != EEXIST)
        return false;
    struct side host = side_of(&arena, parent, name);
    if (S_ISDIR(host.mode)) {
        errno = EISDIR;
        return false;
    }
    if (host_has_changed(copy, &host, nanoseconds_of(copy->plan.planned_at)) ||
        file_is_being_written(parent, name))
        return keep_both(copy, item, item && !copy->act_as_command && is_untouched(copy, item),
                         parent, name);
    if (item && is_outdated_step(copy, item, &host))
        return keep_both(copy, item, true, parent, name);
    if (host.links > 1)
        remember(copy->run, copy->plan.arena, &host);
    /* NFS and some FUSE file systems cannot exchange files, which leaves a short race. */
    if (renameat2(parent, temporary, parent, name, RENAME_EXCHANGE) < 0)
        return errno == EINVAL ? renameat(parent, temporary, parent, name) == 0
                               : errno == ENOENT && rename_to_free_name(parent, temporary, name);
    if (check_displaced(copy, &host, parent, name))
        return unlinkat(parent, temporary, 0) == 0;
    /* The temporary name may by now hold a second version of the host's. */
    return keep_both(copy, item, false, parent, name);
}
