/* What repository.c, masks.c and worktrees.c share. */
#pragma once

#include "backends/runtime/plan/git/git.h"

/* The state of the search through one repository. */
struct git_scan {
    struct plan *plan;
    struct repository repository;
    const char *moved_git_dir; /* a submodule's, whose core.worktree would mislead git inside */
    struct strings configs;    /* the configuration files that have been read, or tried */
    const char *over_limit;    /* why a part of the repository was not searched, or NULL */
};

/* Freezes `name` in `directory` and, if it is a link, what it leads to. */
void git_freeze(struct plan *plan, const char *directory, const char *name);
/* Adds the masks of a git directory, and those of its submodules and worktrees. */
void git_mask_directory(struct git_scan *scan, const char *git_dir, int depth);
/* Adds the masks for a `link` that leads out of the project and the grants, to `config`. */
void git_mask_unread_config(struct git_scan *scan, const char *link, const char *config);
/* Returns the real path that a one-line file such as ".git" names after `prefix`, or NULL. The file
 * and that path are both relative to `base`. */
const char *git_read_path(const struct git_scan *scan, const char *base, const char *file,
                          const char *prefix);

/* worktrees.c: keeps git from pruning the record of a linked worktree that it cannot see. */
void git_mask_worktree_record(struct git_scan *scan, const char *record);
