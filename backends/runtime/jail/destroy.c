/* Takes a jail down. This is the only path, whatever state it is in. */
#include "backends/base/fd.h"
#include "backends/runtime/jail/internal.h"

#include <errno.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

bool jail_kill_init(const struct jail *jail)
{
    return jail->init > 0
               ? kill(jail->init, SIGKILL) == 0
               : syscall(SYS_pidfd_send_signal, jail->handles[HANDLE_INIT], SIGKILL, NULL, 0) == 0;
}

/* Returns once init, and so every process of the jail, is gone. */
static void end_processes(struct jail *jail)
{
    const int pidfd = jail->handles[HANDLE_INIT];
    fd_close(&jail->channel);
    fd_close(&jail->guest);
    /* If such an init is the last process, its parent waits for it. */
    if (pidfd >= 0 && !jail->emptied && jail_kill_init(jail))
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, -1));
    for_each_in (handle, jail->handles)
        fd_close(handle);
    if (jail->init > 0 && jail_kill_init(jail))
        TEMP_FAILURE_RETRY(waitpid(jail->init, NULL, 0));
}

void jail_destroy(struct jail *jail, struct result *result)
{
    const int layer = jail->handles[HANDLE_WORKSPACE];
    execution_close(&jail->current, result);
    engine_log_close(&jail->log);
    if (jail->options->count_changes && jail->used && layer >= 0)
        result->discarded_changes = changes_count(jail->plan, layer, jail->copied);
    /* If only init is left, the cgroups can go while it takes the mounts down. */
    if (jail->emptied)
        limits_release(&jail->limits);
    /* The mount namespace is held, or the mounts in the root would be detached under the hook. */
    auto_fd mounts = fd_take(&jail->handles[HANDLE_MOUNTS]);
    end_processes(jail);
    if (jail->hooks_ran)
        jail->options->hooks->after(jail->options->hooks, &jail->fs, result);
    fd_close(&jail->fs.root);
    fd_close(&jail->fs.disk);
    fd_close(&mounts);
    limits_release(&jail->limits);
    signals_close(jail);
    jail_init(jail, jail->plan, jail->options, jail->egress);
}
