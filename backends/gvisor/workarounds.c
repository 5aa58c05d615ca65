/* Each workaround with the first date from which releases are taken not to need it. The dates err
 * late, and a build without a date gets them all: each is harmless where it is not needed. */
#include "backends/gvisor/workarounds.h"

#include "backends/jail/engine.h"

#define PRELOAD ENGINE_DIRECTORY "/preload.so"

enum {
    /* statx and fstatat reject AT_NO_AUTOMOUNT, which GNU ls, stat and find pass. And on the jail's
       network, read and write do not block. */
    ACCEPTS_NO_AUTOMOUNT = 20240101,
    /* /dev/tty cannot be opened on a terminal that comes from the host. */
    OPENS_DEV_TTY = 20250101,
    /* A write to a broken pipe of the host's fails without raising SIGPIPE. */
    RAISES_SIGPIPE = 20250101,
};

void workarounds_apply(const struct runsc *runsc, struct jail *jail,
                       struct guest_settings *settings)
{
    struct view *view = &jail->view;
    if (runsc->date < ACCEPTS_NO_AUTOMOUNT) {
        vector_push(view->arena, &view->files,
                    {.path = PRELOAD,
                     .content = (const char *)gvisor_preload,
                     .size = gvisor_preload_size});
        /* Unlike LD_PRELOAD, this survives `env -i`. */
        view_add_file(view, "/etc/ld.so.preload", PRELOAD "\n");
    }
    /* Output that is only captured has no reader to lose. */
    settings->own_pipes = runsc->date < RAISES_SIGPIPE && jail->job->stream;
    settings->link_tty = runsc->date < OPENS_DEV_TTY;
}
