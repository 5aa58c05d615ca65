/* --from: the kept run that a sandbox starts on, as the layers that its mounts are built from. */
#pragma once

#include "backends/api/sandbox_fs.h"
#include "cli/store/changes/chain.h"

struct base {
    struct layers layers;
    struct kept kept; /* its `id` is NULL if there is none yet */
    struct chain chain;
};

/* With LATEST there need be no run. base_close must follow even if this fails. */
bool base_open(struct base *base, struct arena *arena, const char *id, const char *session,
               struct error *error);
/* Before the command starts: refuses a sandbox that the run does not fit, and says where a grant
 * covers its changes. `git_path` is the sandbox's, as in a kept run. */
bool base_check(struct base *base, const struct plan *plan, const char *git_path,
                struct result *result, struct error *error);
void base_close(struct base *base);
