/* The ways in which a runsc can differ from Linux that bx makes up for. */
#pragma once

#include "backends/base/text.h"

enum fault {
    /* statx and fstatat reject AT_NO_AUTOMOUNT, which GNU ls, stat and find pass. */
    FAULT_NO_AUTOMOUNT,
    /* Asking for an extended attribute of a symbolic link, as ls -l does, fails with EBADF. */
    FAULT_LINK_XATTR,
    /* On the jail's network, read and write fail with EAGAIN where they should block. */
    FAULT_SOCKET_BLOCKING,
    /* A write to a broken pipe of the host's fails without raising SIGPIPE. */
    FAULT_SIGPIPE,
    /* /dev/tty cannot be opened on a terminal that comes from the host. */
    FAULT_DEV_TTY,
    /* Nor does ttyname find a name for it. */
    FAULT_TTY_NAME,
    FAULT_COUNT
};

struct faults {
    bool has[FAULT_COUNT];
};

const char *fault_name(enum fault fault);
/* A line for each fault, as "sigpipe broken" or "sigpipe works". */
const char *faults_format(struct arena *arena, const struct faults *faults);
/* False unless the text has a verdict on every fault. One without counts as present. Lines about
 * other faults, as a later bx may write, are passed over. */
bool faults_parse(struct faults *faults, struct arena *arena, const char *text);
