/* Has a worker watch every directory of the overlays; see refresh/watch.h. */
#include "backends/base/fd.h"
#include "backends/runtime/live/internal.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

void walker_start(struct monitor *monitor)
{
    struct live_refresh *refresh = &monitor->refresh;
    struct watch *watch = &refresh->watch;
    if (!refresh->views.has_overlay || watch->inotify < 0 || watch->trees != TREES_UNWATCHED ||
        monitor->end.reason != END_NONE)
        return;
    fd_close(&watch->next_table);
    watch->next_table = memfd_create("bx-watches", MFD_CLOEXEC);
    watch->has_new_directory = false;
    const pid_t walker = worker_fork(monitor, &refresh->walker, NULL);
    if (walker == 0)
        _exit(!watch_trees(watch, &refresh->views));
    watch->trees = walker > 0 ? TREES_WALKING : TREES_UNWATCHABLE;
}

void walker_reap(struct monitor *monitor)
{
    struct live_refresh *refresh = &monitor->refresh;
    struct watch *watch = &refresh->watch;
    int status = -1;
    if (refresh->walker <= 0 || waitpid(refresh->walker, &status, WNOHANG) == 0)
        return;
    const bool succeeded = status == 0;
    refresh->walker = 0;
    refresh_read(monitor);
    watch->trees = !succeeded                 ? TREES_UNWATCHABLE
                   : watch->has_new_directory ? TREES_UNWATCHED
                                              : TREES_WATCHED;
    fd_close(&watch->table);
    if (succeeded) {
        watch->table = fd_take(&watch->next_table);
        return;
    }
    /* This gives the watches back, and the next refresh makes those for the masks again. */
    fd_close(&watch->inotify);
    watch->has_changed = watch->is_urgent = true;
}
