/* A workaround for each fault in faults.h. Each is safe where it is not needed. */
#include "backends/gvisor/workarounds.h"

#include "backends/gvisor/gvisor.h"
#include "backends/runtime/engine.h"

#include <errno.h>
#include <sys/syscall.h>

#define PRELOAD ENGINE_DIRECTORY "/preload.so"

void workarounds_apply(const struct faults *faults, struct jail *jail,
                       struct guest_settings *settings)
{
    struct plan *plan = &jail->plan;
    if (faults->has[FAULT_NO_AUTOMOUNT] ||
        (faults->has[FAULT_SOCKET_BLOCKING] && gvisor_uses_jail_network(jail->job->policy))) {
        vector_push(plan->arena, &plan->files,
                    {.path = PRELOAD,
                     .content = (const char *)gvisor_preload,
                     .size = gvisor_preload_size});
        /* Unlike LD_PRELOAD, this survives `env -i`. */
        plan_add_file(plan, "/etc/ld.so.preload", PRELOAD "\n");
    }
    /* The gofer then finds no attributes on any file. Unlike a library, this covers every program.
     */
    if (faults->has[FAULT_LINK_XATTR])
        filter_refuse_first(&jail->filter, plan->arena, SYS_fgetxattr, EOPNOTSUPP);
    /* Output that is only captured has no reader to lose. */
    settings->own_pipes = faults->has[FAULT_SIGPIPE] && jail->job->stream;
    settings->terminal_link = faults->has[FAULT_DEV_TTY]    ? LINK_DEV_TTY
                              : faults->has[FAULT_TTY_NAME] ? LINK_DEV_CONSOLE
                                                            : LINK_NOTHING;
}
