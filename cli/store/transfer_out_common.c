/* Helpers that the files of --copy-out share. */
#include "backends/api/classify.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/transfer_internal.h"

#include <errno.h>
#include <fcntl.h>

enum { MOST_NAMED = 100 };

struct origin out_copy_origin(const struct out_copy *copy, struct arena *arena, const char *path)
{
    struct origin origin = {.inside = path_join(arena, copy->inside, path)};
    origin.mount = plan_mount_at(&copy->plan, arena, origin.inside, &origin.host_path);
    return origin;
}

const char *out_copy_target(const struct out_copy *copy, struct arena *arena, const char *path)
{
    return path_join(arena, copy->destination, copy->renamed ? copy->renamed : path);
}

bool out_protect_directory(struct plan *plan, const char *directory, struct error *error)
{
    return plan_protect_output(plan, directory, true, error) &&
           plan_can_guard_hooks(plan, directory, error);
}

void out_copy_skip(const struct out_copy *copy, const char *path, const char *why)
{
    struct arena *arena = copy->plan.arena;
    if (copy->run->left_out.count < MOST_NAMED && !copy->scan_only)
        vector_push(arena, &copy->run->left_out, text_format(arena, "%s: %s", path, why));
}

bool out_copy_refuse(struct out_copy *copy, const struct error *error)
{
    if (!*copy->refusal.message && !copy->scan_only) {
        error_set(&copy->refusal, "%s; all else is copied", error->message);
        error_advise(&copy->refusal, "%s", error->remedy);
    }
    if (error->number == ENOSPC || error->number == EDQUOT || error->number == EFBIG)
        copy->run->lacked_room = true;
    return true;
}

int open_regular_beneath(int root, const char *path)
{
    struct stat info;
    auto_fd found = fd_open_beneath(root, path, O_PATH);
    return found >= 0 && fstat(found, &info) == 0 && S_ISREG(info.st_mode)
               ? open(fd_name(found).path, O_RDONLY | O_CLOEXEC)
               : -1;
}
