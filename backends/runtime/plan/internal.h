/* The parts of planning, one file each. Private to this directory. */
#pragma once

#include "backends/api/classify.h"
#include "backends/api/host_files.h"
#include "backends/api/plan_links.h"
#include "backends/api/planner.h"

#define FALLBACK_HOME "/home/" SANDBOX_USER

/* resolve.c */
/* Starts a plan with only the current directory and the home directory. */
void plan_init(struct plan *plan, struct arena *arena, const struct policy *policy);
/* Hides the files of the policy's secrets. A later call adds those that are new since. */
void hide_secret_files(struct plan *plan);
int plan_level(const struct plan *plan);
/* Where a host path goes by default: below /work if it is in the workspace, else unchanged. */
const char *plan_default_target(const struct plan *plan, const char *host_path);
/* Whether a mount of host files, outside /work, already covers the path `inside`. */
bool is_granted(const struct plan *plan, const char *inside);

/* own.c */
/* Finds those of bx's own directories that exist. */
void find_own_directories(struct plan *plan);
/* Adds those that have been made since, as the audit log's is on the first run. */
void find_new_own_directories(struct plan *plan);
/* Hides them where they are now, whether or not they exist, and freezes the links on the way. */
void renew_own_masks(struct plan *plan);
void freeze_policy_files(struct plan *plan);
void mask_own_files(struct plan *plan, bool streams_output);

/* refresh.c: makes the masks anew. Fails if a mount now leads to another file. */
bool protect_again(struct plan *plan, struct error *error);

/* program.c: the path from which a backend may read the program as a module, or NULL. */
const char *readable_program(const struct plan *plan);

/* system.c */
void plan_system(struct plan *plan, const char *backend);

/* grants.c */
bool plan_grants(struct plan *plan, struct error *error);
/* Resolves a path that the user named into the source of a mount, and its default target. */
bool resolve_source(const struct plan *plan, const char *named, struct plan_mount *mount,
                    struct error *error);

/* toolchains.c, caches.c */
bool plan_toolchains(struct plan *plan, struct error *error);
void find_package_caches(struct plan *plan);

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

/* runnable.c */
void plan_runnable(struct plan *plan);

/* environment.c */
void plan_environment(struct plan *plan, const char *backend);
