/* The one sandbox of `bx mcp serve --live`. The first call starts it, since only then are the
 * client's roots known. It is replaced when it has ended, or when the roots confine it otherwise.
 */
#pragma once

#include "cli/mcp/child.h"
#include "cli/mcp/mcp.h"

struct mcp_live {
    const struct resolved_policy *request;
    const struct server_options *options;
    enum { SANDBOX_NONE, SANDBOX_STARTING, SANDBOX_READY, SANDBOX_STOPPING, SANDBOX_FAILED } state;
    struct arena arena; /* of the current sandbox */
    const char *name, *id;
    struct strings narrowing; /* the options that the roots have added */
    bool lost_workspace;      /* the roots leave it none */
    struct child child;       /* `bx start` or `bx stop` */
    struct error failure;     /* of `bx start`, for the call that waits for it */
    const char *replaced;     /* why the last sandbox is gone, until a reply has said so */
};

enum call_verdict { CALL_GO, CALL_WAIT, CALL_REFUSE };

/* Says whether a call with these roots can run now, and if not takes the next step towards that.
 * `busy` says that other calls are using the sandbox. */
enum call_verdict mcp_live_acquire(struct mcp_live *live, const json_t *roots, bool busy,
                                   struct error *error);
/* Stops the sandbox if these roots would confine it otherwise. No call may be using it. */
void mcp_live_check_roots(struct mcp_live *live, const json_t *roots);

void mcp_live_poll(struct mcp_live *live, const struct pollfd *waits);
/* Takes the next step towards having no sandbox. Returns true once there is none. */
bool mcp_live_close(struct mcp_live *live);
