/* Makes the one plan of a run, in steps. The gate judges it before the last:
 *
 *     plan_begin -> plan_resolve -> plan_find_program -> (the gate) -> plan_complete
 *
 * The plan records which file each path leads to. Whatever looks at a path later, as the sandbox
 * does when it mounts or copies, fails if it is another file by then. Planning changes nothing on
 * the host but bx's own directories. */
#pragma once

#include "backends/api/plan.h"

/* Finds the current directory, the home directory, bx's own directories and the secrets' files.
 * `policy` is NULL if there is none, and the plan then serves only plan_resolve_output. */
void plan_begin(struct plan *plan, struct arena *arena, const struct policy *policy);
/* The first part of plan_resolve. It does nothing if the workspace is resolved already. */
bool plan_resolve_workspace(struct plan *plan, struct error *error);
/* Resolves the workspace and the grants into mounts, and sets the level. */
bool plan_resolve(struct plan *plan, struct error *error);
/* Looks on the host for the command's first word, since it may be a module. A bare name is looked
 * for on PATH, and if it has a module's suffix, in the starting directory first. Returns whether it
 * was found. `error->number` is EXDEV if a link in the project leads out of it. */
bool plan_find_program(struct plan *plan, const char *name, struct error *error);
/* Searches the mounts for what must be hidden or frozen, and mounts a linked worktree's git
 * directory. It does nothing the second time, and plan_complete calls it if the gate has not. */
bool plan_protect(struct plan *plan, struct error *error);

/* For a plan that has waited for a person's approval, during which the host may have changed. Fails
 * if a mount or a judged path now leads to another file. Otherwise the masks are made again, so
 * that they cover the files that have appeared. */
bool plan_refresh(struct plan *plan, struct error *error);

/* Chooses the backend, and adds the imposed masks, the toolchains, the system's files and the
 * environment. The plan takes a copy of its policy, and neither may be changed afterwards.
 * `streams_output` says that the command writes to bx's own output. On failure `result` has the
 * error. */
bool plan_complete(struct plan *plan, bool streams_output, struct result *result);

/* For a live sandbox, whose host goes on changing. `plan` is a duplicate of its complete plan, and
 * gets the masks that the host's files need now. */
bool plan_renew_masks(struct plan *plan, struct error *error);

/* These add to a plan that is not complete yet, or to a duplicate. */
void plan_add_mask(struct plan *plan, enum mask_kind kind, const char *path, const char *content);
void plan_add_file(struct plan *plan, const char *path, const char *content);
