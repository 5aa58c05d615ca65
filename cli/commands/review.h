/* What bx changes, diff, apply and discard have in common. */
#pragma once

#include "cli/commands/actions.h"
#include "cli/store/changes/kept.h"

#define REVIEW_FOOTER                                                                              \
    "Without an ID, the latest kept run of this directory and session is meant; --session NAME "   \
    "or\n"                                                                                         \
    "BX_SESSION names the session. See bx-changes(1).\n"

struct review {
    const char *session; /* the option's value, and then the one in effect */
    struct kept kept;
    bool by_id;
    struct strings paths; /* relative to the workspace */
};

/* Returns the session `named`, or else the one that `bx run` would be in. NULL means no session. */
const char *review_session(struct arena *arena, const char *named);
/* Prints the error, and returns the exit status for a project or a kept run that has changed in the
 * meantime. */
int review_conflict(const struct error *error);
/* Reads [OPTION...] [ID] [-- PATH...], and finds the run. */
bool review_open(struct review *review, const struct invocation *invocation,
                 const struct action_option *options, struct error *error);
