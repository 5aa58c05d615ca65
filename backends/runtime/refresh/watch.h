/* Tells by inotify whether the host has changed anything, so that most commands need no refresh.
 *
 * Each refresh watches the few directories that decide the masks. A worker watches the rest of the
 * overlays' trees in the background. Whatever is not watched counts as changed, so nothing depends
 * on inotify but speed, and how soon a running command loses sight of a new secret. */
#pragma once

#include "backends/runtime/refresh/refresh.h"

struct watch {
    int inotify; /* or -1 */
    enum { TREES_UNWATCHED, TREES_WALKING, TREES_WATCHED, TREES_UNWATCHABLE } trees;
    bool has_new_directory; /* since the walk began */
    /* Files with the path of each directory in the trees, from the last walk and for the current
     * one. Each may be -1. */
    int table, next_table;

    /* Since they were last cleared. */
    bool has_changed;
    bool is_urgent; /* a change may call for a mask */
    bool has_lost_events;
    struct arena arena;
    struct builder events; /* as inotify gives them */
};

/* watch.c */
/* Takes the events that are waiting. */
void watch_read(struct watch *watch, const struct plan *plan);
void watch_clear(struct watch *watch);
struct host_changes watch_changes(const struct watch *watch, struct arena *arena);
/* Watches a directory for all that can change a mask. Returns false if a change could be missed. */
bool watch_for_masks(int inotify, const char *directory);

/* watch_trees.c: in a worker. Watches every directory of the overlays, and writes the table. */
bool watch_trees(const struct watch *watch, const struct views *views);
/* Whether inotify sees every change to the directory. */
bool watch_is_reliable(const char *directory);

#define WATCH_NAMES                                                                                \
    (IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_CLOSE_WRITE | IN_ONLYDIR | IN_MASK_ADD)
