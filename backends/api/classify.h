/* One answer for each path: whether it is hidden, guarded or rewritten. Every way into a sandbox
 * and out of it asks here. */
#pragma once

#include "backends/api/plan.h"

/* Files and directories that a tool on the host runs without being asked to, once they are in a
 * project. bx-changes(1) lists them. */
#define RUN_BY_TOOLS                                                                               \
    ".envrc .direnv .husky .githooks .gitmodules .gitconfig .pre-commit-config.yaml lefthook.yml " \
    "lefthook.yaml lefthook-local.yml .lefthook.yml .lefthook.yaml .lefthook-local.yml .hg "       \
    ".vscode "                                                                                     \
    ".idea .devcontainer .claude .cursor .mcp.json mise.toml mise.local.toml .mise.toml "          \
    ".mise.local.toml .exrc .nvim.lua .lvimrc .vimrc .dir-locals.el .gdbinit .lldbinit .yarnrc "   \
    ".yarnrc.yml .pnpmfile.cjs .profile .bashrc .bash_profile .bash_login .bash_logout .zshrc "    \
    ".zshenv .zprofile .zlogin .zlogout"

/* Why a change to a path reaches the host only on request. Kept runs store these numbers. */
enum path_guard { PATH_UNGUARDED, PATH_RUNS_CODE, PATH_HIDDEN };

/* The files that an answer may depend on, such as the text of a "*.pem". */
struct tree_reader {
    /* A readable descriptor of the regular file there, or -1. It follows no link. */
    int (*open)(const struct tree_reader *reader, const char *host_path);
};

/* Reads the host as it is now. */
extern const struct tree_reader host_tree;

/* `host_path` is below the plan's workspace, or below its `git_dir`, which is judged as the
 * workspace's ".git". `tree` is as it would be after the change. A mode is 0 where there is
 * nothing. */
enum path_guard plan_guard_of_change(const struct plan *plan, const struct tree_reader *tree,
                                     const char *host_path, mode_t old_mode, mode_t new_mode);

/* Makes a plan for that question alone, with the guards that the project has on the host now. It
 * does not depend on the current directory. `hide` may be NULL. */
bool plan_of_project(struct plan *plan, struct arena *arena, const char *workspace,
                     const struct strings *hide, struct error *error);

bool path_is_in_git_directory(const char *relative);

/* Fails if a change at or below the host path `written` could reach hooks that have no mask. */
bool plan_can_guard_hooks(const struct plan *plan, const char *written, struct error *error);

/* The mask that puts something else in the place of `host_path`, in a tree that is shown from `top`
 * on; or NULL. */
const struct plan_mask *plan_stand_in(const struct plan *plan, const char *top,
                                      const char *host_path);

/* Copies. Their sources and destinations need masks that no mount does, so the questions below are
 * put to a duplicate of the plan that has been given them. */

struct plan plan_duplicate(const struct plan *plan);
/* With `nested`, the masks of every repository below a source, which takes a walk of it. */
bool plan_protect_input(struct plan *plan, const char *source, bool nested, struct error *error);
bool plan_protect_output(struct plan *plan, const char *destination, bool nested,
                         struct error *error);
/* The masks that a directory would have as the workspace. */
bool plan_protect_directory(struct plan *plan, const char *directory, struct error *error);

/* Whether `host_path`, which is `source` or lies below it, may be copied in. `*content` is set to
 * the text that it has inside if it is rewritten, and otherwise to NULL. */
bool plan_lets_in(const struct plan *plan, const char *source, const char *host_path,
                  const char **content);
/* As plan_guard_of_change, for a file that is copied out to `host_path`, below `destination`. */
enum path_guard plan_guard_of_copy(const struct plan *plan, const struct tree_reader *tree,
                                   const char *destination, const char *host_path, mode_t mode);
/* Whether a path in a project is guarded for its name alone. */
bool path_runs_code(const char *relative);
