/* Tells which live sandboxes are running. Each holds a lock on one byte of the directory runs/, at
 * an offset that its id gives. Unlike a file, such a lock cannot be left behind. */
#include "backends/base/fd.h"
#include "cli/store/changes/kept.h"

#include <fcntl.h>
#include <stdlib.h>

static struct flock byte_of(const char *sandbox_id, short type)
{
    return (struct flock){
        .l_type = type, .l_start = (off_t)(strtoull(sandbox_id, NULL, 16) % INT64_MAX), .l_len = 1};
}

int kept_mark_running(struct arena *arena, const char *sandbox_id, struct error *error)
{
    struct flock lock = byte_of(sandbox_id, F_RDLCK);
    auto_fd runs = kept_store(arena, "runs", error);
    if (runs < 0 || fcntl(runs, F_OFD_SETLK, &lock) == 0)
        return fd_take(&runs);
    error_set_errno(error, "cannot lock the kept runs");
    return -1;
}

bool kept_is_running(int runs, const char *sandbox_id)
{
    struct flock lock = byte_of(sandbox_id, F_WRLCK);
    auto_fd directory = openat(runs, ".", O_RDONLY | O_CLOEXEC);
    return fcntl(directory, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
