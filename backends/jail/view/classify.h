/* One answer for each path: whether it is hidden, guarded or rewritten. Every way into a sandbox
 * and out of it asks here. */
#pragma once

#include "backends/jail/view/view.h"

/* Why a change to a path reaches the host only on request. Kept runs store these numbers. */
enum path_guard { PATH_UNGUARDED, PATH_RUNS_CODE, PATH_HIDDEN };

/* The files that an answer may depend on, such as the text of a "*.pem". */
struct tree_reader {
    /* A readable descriptor of the regular file there, or -1. It follows no link. */
    int (*open)(const struct tree_reader *reader, const char *host_path);
};

/* Reads the host as it is now. */
extern const struct tree_reader host_tree;

/* `host_path` is below the view's workspace, or below its `git_dir`, which is judged as the
 * workspace's ".git". `tree` is as it would be after the change. A mode is 0 where there is
 * nothing. */
enum path_guard view_guard_of_change(const struct view *view, const struct tree_reader *tree,
                                     const char *host_path, mode_t old_mode, mode_t new_mode);

/* A view for that question alone, with the guards that the project has on the host now. It does
 * not depend on the current directory. `hide` may be NULL. */
bool view_of_project(struct view *view, struct arena *arena, const char *workspace,
                     const struct strings *hide, struct error *error);

bool path_is_in_git_directory(const char *relative);
