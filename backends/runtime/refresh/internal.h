/* What the steps of a refresh share. Private to this directory. */
#pragma once

#include "backends/runtime/refresh/refresh.h"

struct refresher {
    struct plan_observer observer;
    const struct refresh_job *job;
    struct refresh_state *after;
    struct arena *arena;
    struct plan plan; /* with the masks that are wanted now */
    bool misses_name; /* a file that needs a mask is not in view until a remount */
    struct error *error;

    /* namespaces.c */
    int host_root, staging_namespace, staging;
    unsigned names;
};

/* Whether anything but bx's own mounts can be using the sandbox's files. */
static inline bool files_may_be_in_use(const struct refresher *refresher)
{
    return !refresher->job->is_quiet || refresher->job->jail->engine.name;
}

/* refresh.c */
void refresher_notice(struct refresher *refresher, const char *what, const char *hint);

/* views.c */
/* Opens the descriptors that only a worker has. It must be in the sandbox's namespace. */
bool view_prepare(struct refresher *refresher, struct view *view);
/* Names each file that is granted by itself, and that the host has replaced. */
void views_check_single_files(struct refresher *refresher);
/* The path of `mask` in the view, or NULL if the view does not show that path. */
const char *view_path_of(const struct refresher *refresher, const struct view *view,
                         const struct plan_mask *mask);
/* Its second path inside, below the workspace's host path; or NULL. */
const char *view_alias(const struct refresher *refresher, const struct view *view);
/* lstat below a directory, through no link. */
bool stat_beneath(int directory, const char *path, struct stat *info);

/* namespaces.c. In the sandbox's namespace, absolute paths are still the host's. */
bool namespaces_enter_sandbox(struct refresher *refresher);
/* As mask_make_stand_in, in a mount namespace that no command can see into. */
int namespaces_make_stand_in(struct refresher *refresher, const struct plan_mask *mask,
                             int original, const struct stat *info);
/* Returns a detached directory of the command's, with empty files named 0 to `count` - 1. */
int namespaces_make_filler(const struct refresher *refresher, unsigned count);

/* covers.c */
/* Gives the view each mask that it lacks. */
bool covers_add(struct refresher *refresher, const struct view *view);
bool covers_has_stand_in(const struct view *view, const char *path);

/* uncover.c */
/* Removes the earlier masks that are not needed any more, and keeps in the plan those that cannot
 * be removed yet. */
void uncover_spare(struct refresher *refresher);
/* Removes every mask below a directory. Nothing may run until covers_add has been called. */
void uncover_below(struct refresher *refresher, const struct view *view, const char *path);

/* rewritten.c: gives a copy-on-write view the new text of a rewritten file, as a file that the
 * command can go on to change. Returns false if the file needs a mount instead. */
bool rewritten_update(struct refresher *refresher, const struct view *view,
                      const struct plan_mask *mask, const char *path, const char *text);
/* For a mask that `creates` its file, unless the sandbox has been given that before. */
void rewritten_create(struct refresher *refresher, const struct view *view,
                      const struct plan_mask *mask, const char *path);

/* overlay.c */
bool overlay_remount(const struct view *view);
/* Whether the sandbox or a kept step has decided what is at a path, so the host's file is not
 * shown. */
bool overlay_has_own(const struct refresher *refresher, const struct view *view, const char *path);
/* Opens the directory that holds `path` for a write by bx, which copies it up. */
int overlay_open_parent(struct refresher *refresher, const struct view *view, const char *path);
/* Removes the directories that were copied up like that, once the host has removed them. */
void overlay_prune(struct refresher *refresher, const struct view *view);
/* Make the overlay forget a file, or a directory's list of names, although it is in use. */
void overlay_forget_file(struct refresher *refresher, const struct view *view, const char *path);
void overlay_forget_listing(struct refresher *refresher, const struct view *view, const char *path);

/* compare.c: whether the overlay shows something else at a path than it would if it looked anew. */
bool file_is_stale(const struct refresher *refresher, const struct view *view, const char *path);
bool listing_is_stale(const struct refresher *refresher, const struct view *view, const char *path);

/* stale.c */
/* For relative paths. The top, "", does not count among the directories. */
bool path_is_below_any(const char *path, const struct strings *directories);
void stale_drop(struct refresher *refresher, const struct view *view, const struct strings *in_use);

/* in_use.c: the paths of all that the jail's processes have open, mapped or as their directory. */
struct strings in_use_list(const struct refresher *refresher);
/* Adds those that lie below `target` in the sandbox to `paths`, relative to it. */
void in_use_select(struct arena *arena, const struct strings *in_use, const char *target,
                   struct strings *paths);

/* evict.c: makes a guest close the files that it only caches in the view's stale directories. */
void evict_guest_cache(struct refresher *refresher, const struct view *view,
                       const struct strings *directories);
