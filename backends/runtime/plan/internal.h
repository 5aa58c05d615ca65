/* The steps of planning a view, one file each. Private to this directory. */
#pragma once

#include "backends/api/classify.h"

/* view.c */
/* Starts a view with only the current directory and the home directory. */
void plan_begin(struct plan *plan, const struct job *job);
void plan_add_mask(struct plan *plan, enum mask_kind kind, const char *path, const char *content);
/* Where a host path goes by default: below /work if it is in the workspace, else unchanged. */
const char *plan_default_target(const struct plan *plan, const char *host_path);
/* Whether a mount of host files, outside /work, already covers the path `inside`. */
bool is_granted(const struct plan *plan, const char *inside);

/* own.c */
void find_own_directories(struct plan *plan);
void freeze_policy_files(struct plan *plan);
void mask_own_files(struct plan *plan, const struct job *job);

/* system.c */
void plan_system(struct plan *plan, const char *backend);
/* Whether the sandbox's own system directories hold `path`. */
bool is_system_path(const char *path);

/* workspace.c */
bool plan_workspace(struct plan *plan, struct error *error);
enum mount_kind workspace_mount_kind(const struct policy *policy);

/* grants.c */
bool plan_grants(struct plan *plan, struct error *error);
/* Resolves a path that the user named into the source of a mount, and its default target. */
bool resolve_source(const struct plan *plan, const char *named, struct plan_mount *mount,
                    struct error *error);

/* toolchains.c, caches.c */
bool plan_toolchains(struct plan *plan, struct error *error);
void plan_package_caches(struct plan *plan);

/* hide.c */
const struct hide_patterns *patterns_compile(struct arena *arena, const struct strings *patterns);
/* The host paths below `root` that the patterns match. */
bool find_hidden(struct plan *plan, const char *root, const struct hide_patterns *patterns,
                 struct strings *found, struct error *error);
/* Whether they match `relative` below `root`, or a directory above it, whether or not it exists. */
bool patterns_hide(const struct hide_patterns *patterns, const struct tree_reader *tree,
                   const char *root, const char *relative);
/* The same, reading the host's files as find_hidden does. */
bool patterns_hide_on_host(const struct hide_patterns *patterns, const char *root,
                           const char *relative);

/* repository.c */
struct repository {
    const char *root;
    const char *git_dir;    /* NULL if the directory is not the root of a repository */
    const char *common_dir; /* differs in a linked worktree */
};
bool is_git_directory(struct arena *arena, const char *path);
/* A mount without a target stands for a directory that is reached in another way. */
bool plan_repository(struct plan *plan, const struct plan_mount *mount, struct repository *found,
                     struct error *error);
/* Whether the index may list the file `relative`, or files below it. */
bool repository_may_track(struct plan *plan, const struct repository *repository,
                          const char *relative, bool directory);

/* links.c: `repository` counts as a part of the project, and may be NULL. */
/* realpath(3), except that it follows no link in the project. */
const char *resolve_links(const struct plan *plan, const char *absolute, struct error *error);
/* It follows them, but fails with EXDEV if they end outside the project and the grants. */
const char *resolve_within_plan(const struct plan *plan, const struct repository *repository,
                                const char *absolute);
/* A regular file that is found in that way. Nothing else is ever opened. These leave errno set. */
int open_within_plan(const struct plan *plan, const struct repository *repository,
                     const char *path);
const char *read_within_plan(const struct plan *plan, const struct repository *repository,
                             const char *path, size_t limit);

/* protect.c */
bool protect_grants(struct plan *plan, struct error *error);

/* gituser.c: `hidden` holds paths relative to the workspace. */
void plan_git_user(struct plan *plan, const struct repository *repository,
                   const struct strings *hidden);

/* Where a commit reaches the host, puts the rules for hidden files in .git/info as well, where the
 * project's own settings cannot override them. */
void plan_git_disguise(struct plan *plan, const struct repository *repository,
                       const struct strings *hidden);

/* runnable.c */
void plan_runnable(struct plan *plan);

/* environment.c */
void plan_environment(struct plan *plan, const char *backend);
