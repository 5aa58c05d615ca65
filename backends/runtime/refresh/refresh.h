/* Brings a live sandbox's mounts up to date with the host. The monitor forks a worker for each
 * refresh; see live/refresh.c. That joins the sandbox's mount namespace, and takes these steps:
 *
 *     plan_renew_masks   finds what must be hidden, rewritten or frozen now
 *     covers.c           mounts the masks that are new, or that the host has detached
 *     overlay.c          remounts each overlay, which drops the cached names that are not in use
 *     stale.c            finds the names that are in use and out of date, and drops those too
 *     covers.c           again, for the files that have only now come into view
 *
 * Masks come first because an overlay hides a new file for as long as it caches its absence. */
#pragma once

#include "backends/runtime/jail/jail.h"

/* A host directory as the sandbox shows it. */
struct view {
    const struct plan_mount *mount;
    const char *source, *target; /* the mount's, or those of a part of it */
    const char *upper;           /* see reported_overlay; NULL if it is no overlay */
    int shown; /* opened before any command ran, since a command may move the mount */

    /* Only in a worker, and otherwise -1. */
    int host;  /* also -1 if the host no longer has the directory at its path */
    int bare;  /* an overlay without the mounts on it; writable if it has a layer */
    int layer; /* its upper directory */
};

struct views {
    VECTOR_OF(struct view);
    bool has_overlay;
    bool has_single_file; /* a file is granted by itself */
};

/* What one refresh hands on to the next. */
struct refresh_state {
    struct arena arena;
    struct refresh_flags {
        size_t found_masks;  /* as in a plan */
        bool watches_masks;  /* whatever can change the masks raises an event */
        bool has_stale;      /* a name is still in use and out of date */
        bool has_spare_mask; /* one that is no longer needed could not be removed yet */
        bool was_exposed;    /* a mask had come off while there were processes */
        bool misses_changes; /* `shadowed` may be incomplete */
        bool failed;         /* the masks may be incomplete, and `error` says why */
        struct error error;
    } flags;
    struct plan_masks masks;
    struct strings mounted;   /* the paths inside of masks that the host can detach */
    struct strings copied_up; /* the paths inside of directories that only bx has copied up */
    struct strings shadowed;  /* the host's changed paths at which the sandbox has its own files */
    struct strings notices;   /* pairs of what and hint, for all that is amiss at present */
};

/* The host's paths that have changed since the last refresh, from watch.h. */
struct host_changes {
    bool is_complete;
    struct strings paths;
};

struct refresh_job {
    const struct jail *jail;
    const struct views *views;
    const struct refresh_state *before;
    struct host_changes changes;
    int inotify, guest; /* each may be -1 */
    bool renews_masks;
    bool for_command; /* otherwise it only hides, while commands run */
    bool is_occupied; /* the sandbox has processes */
    bool is_quiet;    /* it has none, and nothing else reads its files or will meanwhile */
};

/* views.c */
bool views_open(struct views *views, const struct jail *jail, struct error *error);
void views_close(struct views *views);

/* refresh.c: in a worker, which cannot go back to the monitor's namespaces afterwards. */
void refresh_run(const struct refresh_job *job, struct refresh_state *after);

/* state.c: a worker leaves the state in a file for the monitor. */
bool refresh_state_write(const struct refresh_state *state, int file);
bool refresh_state_read(struct refresh_state *state, int file);
/* Copies a pack into a file, and reads it back. */
bool pack_store(const struct pack *pack, int file);
bool pack_load(struct pack *pack, int file, struct arena *arena);
