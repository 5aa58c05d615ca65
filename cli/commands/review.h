/* What bx changes, diff, apply and discard have in common. */
#pragma once

#include "cli/commands/actions.h"
#include "cli/store/changes/kept.h"

#define REVIEW_FOOTER                                                                              \
    "Without an ID, the latest kept run of this directory and session is meant; --session NAME "   \
    "or\n"                                                                                         \
    "BX_SESSION names the session. See bx-changes(1).\n"

/* The exit status when the project or the kept run has changed in the meantime. */
enum { EXIT_CONFLICT = 1 };

struct review {
    const char *session; /* the option's value, and then the one in effect */
    struct kept kept;
    bool by_id;
    struct strings paths; /* relative to the workspace */
};

/* The session that `bx run` would be in, unless one is named. */
const char *review_session(struct arena *arena, const char *named);
/* Reads [OPTION...] [ID] [-- PATH...], and finds the run. */
bool review_open(struct review *review, const struct invocation *invocation,
                 const struct action_option *options, struct error *error);
