/* --from: the kept run that a sandbox starts on, as the layers that its mounts are built from. */
#pragma once

#include "backends/api/sandbox_fs.h"
#include "cli/store/changes/chain.h"

struct base {
    struct layers layers;
    struct kept kept; /* its `id` is NULL if there is none yet */
    struct chain chain;
};

/* Opens the run. With LATEST, it is no error if there is none. Call base_close even if this
 * fails. */
bool base_open(struct base *base, struct arena *arena, const char *id, const char *session,
               struct error *error);
/* Runs before the command starts. Refuses a sandbox that the kept run does not fit, and adds a
 * notice for each grant that covers its changes. `git_path` is the sandbox's git directory, in the
 * form of `kept.git_path`. */
bool base_check(struct base *base, const struct plan *plan, const char *git_path,
                struct result *result, struct error *error);
void base_close(struct base *base);
