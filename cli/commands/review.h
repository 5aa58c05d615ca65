/* What bx changes, diff, apply and discard have in common. */
#pragma once

#include "cli/commands/actions.h"
#include "cli/gate/exec.h"
#include "cli/store/checkpoint/client.h"

#define REVIEW_FOOTER                                                                              \
    "NAME is a live sandbox.\n"                                                                    \
    "Without either, the latest kept run of this directory and session is meant; --session NAME "  \
    "or\n"                                                                                         \
    "BX_SESSION names the session. See bx-changes(1).\n"

struct review {
    const char *session; /* the option's value, and then the one in effect */
    struct kept kept;
    bool by_id;
    const char *sandbox;    /* the name that was given for the run, or NULL */
    struct strings paths;   /* relative to the workspace */
    struct sandbox_use use; /* for a sandbox that is running */
    bool denied;            /* the gate has refused that */
};

/* Returns the session `named`, or else the one that `bx run` would be in. NULL means no session. */
const char *review_session(struct arena *arena, const char *named);
/* Prints the error, and returns the exit status for a project or a kept run that has changed in the
 * meantime. */
int review_conflict(const struct error *error);
/* Prints why review_find or review_open has failed, and returns the exit status. */
int review_failure(const struct review *review, const struct error *error);
/* Finds and loads the run that an ID or a sandbox's name stands for. A running sandbox is sent
 * `request`, and is refused if that is NULL. */
bool review_find(struct review *review, struct arena *arena, const char *word, const char *request,
                 struct error *error);
/* If the value of --from is the name of a sandbox, replaces it with the ID of the run that the
 * sandbox has left. */
bool review_resolve_from(struct arena *arena, const char **from, struct error *error);
/* Reads [OPTION...] [ID|NAME] [-- PATH...], and finds the run. */
bool review_open(struct review *review, const struct invocation *invocation,
                 const struct action_option *options, const char *request, struct error *error);
