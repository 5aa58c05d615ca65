/* The host's side of a kept run: its workspace, and its git directory if that lies outside. */
#pragma once

#include "cli/store/changes/marker.h"

struct project {
    const struct kept *kept;
    int roots[ROOTS]; /* -1 for one that is not there */
};

/* Sets the error if the workspace cannot be opened. Every change is then a conflict. */
struct project project_open(const struct kept *kept, struct error *error);
void project_close(struct project *project);
#define auto_project __attribute__((cleanup(project_close))) struct project

/* Open the path of a change, and the directory that holds it, without following any link. */
int project_open_path(const struct project *project, const char *path, int flags);
int project_open_parent(const struct project *project, const char *path);
/* Opens a regular file for reading, and nothing else: opening a FIFO would wake its writer. */
int project_open_file(int parent, const char *name);
/* Opens the host's regular file at the path of a change. */
int project_read_file(const struct project *project, const char *path);
/* Returns what the host has at the path of a change now. */
struct side project_side(const struct project *project, struct arena *arena, const char *path);

/* conflict.c */
enum change_state { CHANGE_PENDING, CHANGE_DONE, CHANGE_CONFLICT };
/* Returns whether a change is still to be made, is already made, or conflicts with the host's file.
 * With a `marker`, the states that a killed apply can leave are no conflict. */
enum change_state change_state_on_host(const struct project *project, const struct change *change,
                                       enum marker_kind marker);
/* Returns whether the file `name` is the change's old version, whatever it is called now. */
bool change_matches_old(const struct kept *kept, const struct change *change, int parent,
                        const char *name);
/* Returns whether the file `name` is the change's new version. */
bool change_matches_new(const struct kept *kept, const struct change *change, int parent,
                        const char *name);
