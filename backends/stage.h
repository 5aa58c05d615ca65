/* A sandbox's files, as whoever starts a job may reach them while nothing runs there. */
#pragma once

#include "backends/jail/view/view.h"

struct stage {
    const struct view *view;
    int root; /* all that the command sees; its links are the command's, and must not be followed */
    int layer;  /* where the workspace's changes are, or -1 */
    bool whole; /* that is a copy of the workspace, rather than an overlay's upper directory */
    /* In an upper directory, these mark a directory that has replaced the host's, and a file that
     * began as the host's. NULL in a copy. */
    const char *opaque_attribute, *origin_attribute;

    bool foreign; /* the command is another user than the caller: */
    uid_t uid;
    gid_t gid;
};

struct stagehand {
    /* Once the sandbox is built. Signals act on bx meanwhile, as they would without a sandbox. */
    bool (*before)(struct stagehand *hand, const struct stage *stage, struct error *error);
    /* Once every process is gone, whatever became of the command. */
    void (*after)(struct stagehand *hand, const struct stage *stage, struct result *result);
};
