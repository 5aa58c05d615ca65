/* What a plan does about git. It hides the credentials of a repository, makes read-only what git
 * would later run on the host, and keeps `git status` correct inside the sandbox. */
#pragma once

#include "backends/api/plan_links.h"
#include "backends/api/planner.h"

/* repository.c */
bool git_is_directory(struct arena *arena, const char *path);
/* Looks for a repository at the source of `mount`, and adds its masks to the plan. For the
 * workspace, it also adds the mount of a git directory that lies elsewhere. A mount without a
 * target stands for a directory that the run reaches in another way, such as by a copy. */
bool git_protect_repository(struct plan *plan, const struct plan_mount *mount,
                            struct repository *found, struct error *error);

/* index.c: whether the index may list the file `relative`, or files below it. */
bool git_may_track(const struct plan *plan, const struct repository *repository,
                   const char *relative, bool directory);

/* worktrees.c: adds to the sandbox's ~/.gitconfig, if `git gc` needs that in any of the mounts. */
void git_disable_reflog_expiry(struct plan *plan);

/* user.c: `hidden` holds the hidden paths, relative to the repository's root. */
/* Writes the sandbox's ~/.gitconfig. */
void git_configure_user(struct plan *plan, const struct repository *repository,
                        const struct strings *hidden);
/* For a repository whose commits reach the host. Puts the rules for hidden files in .git/info as
 * well, where the project's own settings cannot override them. */
void git_replace_info(struct plan *plan, const struct repository *repository,
                      const struct strings *hidden);
