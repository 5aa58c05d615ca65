/* How a plan treats symbolic links. A link inside the project came with the project, or was left
 * there by an earlier run, so it could point anywhere. A link elsewhere is the user's own. */
#pragma once

#include "backends/api/plan.h"

struct repository {
    const char *root;
    const char *git_dir;    /* NULL if the directory is not the root of a repository */
    const char *common_dir; /* differs from `git_dir` in a linked worktree */
};

/* Like realpath(3), but fails at a link inside the project. */
const char *plan_resolve_links(const struct plan *plan, const char *absolute, struct error *error);

/* The functions below follow a link inside the project, but fail with EXDEV if it leads outside the
 * project and the grants. `repository` counts as a part of the project, and may be NULL. They leave
 * errno set. */

const char *plan_follow_links(const struct plan *plan, const struct repository *repository,
                              const char *absolute);
/* These two open nothing but a regular file. */
int plan_open_file(const struct plan *plan, const struct repository *repository, const char *path);
const char *plan_read_file(const struct plan *plan, const struct repository *repository,
                           const char *path, size_t limit);
