/* A workaround for each fault in faults.h. Each is safe where it is not needed. */
#include "backends/gvisor/internal.h"

#include <errno.h>
#include <sys/syscall.h>

#define PRELOAD ENGINE_DIRECTORY "/preload.so"

void workarounds_apply(const struct gvisor *gvisor, struct jail *jail,
                       struct guest_settings *settings)
{
    const bool *has = gvisor->faults.has;
    if (has[FAULT_NO_AUTOMOUNT] || (has[FAULT_SOCKET_BLOCKING] && gvisor->jail_network)) {
        rootfs_add_file(&jail->root, PRELOAD, gvisor_preload, gvisor_preload_size);
        /* Unlike LD_PRELOAD, this survives `env -i`. */
        rootfs_add_file(&jail->root, "/etc/ld.so.preload", PRELOAD "\n", 0);
    }
    /* The gofer then finds no attributes on any file. Unlike a library, this covers every program.
     */
    if (has[FAULT_LINK_XATTR])
        filter_refuse_first(&jail->filter, jail->arena, SYS_fgetxattr, EOPNOTSUPP);
    settings->own_pipes = has[FAULT_SIGPIPE];
    settings->terminal_link = has[FAULT_DEV_TTY]    ? LINK_DEV_TTY
                              : has[FAULT_TTY_NAME] ? LINK_DEV_CONSOLE
                                                    : LINK_NOTHING;
}
