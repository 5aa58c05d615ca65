/* Kept runs: what a command changed in its workspace, until that is applied or discarded.
 *
 * Version 2 of the store is $XDG_STATE_HOME/bx/changes/v2:
 *
 *     runs/ORDER-ID/     one run, which appears whole. ORDER is greater than that of any it needs.
 *         run            where, when and what ran, and what it continues. It is renamed `forgotten`
 *                        once the run is applied or discarded, and stays while another needs it.
 *         changes, ...   its layer, with only what this step changed; see layer.h
 *         1, 2, ...      bytes that the layer does not offer: old text, and unreadable files
 *         stack          the layers that add up to the run; see chain.h
 *         merged-HASH/   a layer that stands for several, up to this run's
 *         applying       the marker of an apply that has not finished; see marker.h
 *         applied        what has been applied of the runs that use this one's layer
 *     drafts/            what is being made or removed
 *     shown/             what `bx diff` last showed on each terminal
 *
 * Whatever adds or forgets a run locks runs/. Whatever reads one holds a shared lock on that run's
 * directory, which keeps it and all that it needs from being removed. */
#pragma once

#include "cli/store/changes/change.h"

#define KEPT_STORE "changes/v2"
#define LATEST "latest"

/* The directories of the host that a run can change. */
enum root { ROOT_WORKSPACE, ROOT_GIT, ROOTS };

/* What a run's record and its stack say about a layer, so that the layer need not be opened. */
struct layer_summary {
    enum {
        LAYER_NONE, /* the run changed nothing */
        LAYER_MOUNTABLE,
        LAYER_UNBUILT,    /* it has only its index so far */
        LAYER_UNMOUNTABLE /* the store's file system cannot hold a whiteout */
    } state;
    uint64_t weight;   /* roughly what it costs to copy */
    uint64_t reverted; /* the number of entries in its `reverted` index */
    bool has_git;
    int64_t applied_ns; /* if merged from the lowest layer: chain_last_applied at that time */
};

/* Why a run was stored. Those of a live sandbox are described in checkpoint/checkpoints.h. */
enum kept_role {
    ROLE_RUN, /* a command or a sandbox has ended */
    ROLE_SNAPSHOT,
    ROLE_CHECKPOINT,
    ROLE_EMPTY_CHECKPOINT, /* it counts as forgotten once its sandbox has ended */
    ROLE_APPLY,            /* what `bx apply NAME` applies; the same, unless that did not finish */
};

struct kept {
    struct arena *arena;
    int directory;
    const char *name; /* of the directory, in runs/ */
    const char *id, *workspace, *cwd, *session, *command, *status;
    const char *git_path; /* from the workspace to a git directory outside it, or NULL */
    struct strings hide;  /* the policy's patterns */
    int64_t started_ns;
    /* `from_id` and `from` are the id and the name of the run that this one continues. `below` and
     * `bottom` name the nearest and the lowest run whose layer lies under this one's. Each may be
     * NULL. */
    const char *from_id, *from, *below, *bottom;
    struct layer_summary layer;
    struct tally tally;               /* of the sum of all its steps, as is `changes` */
    const char *sandbox, *sandbox_id; /* the live sandbox that it comes from, or NULL */
    enum kept_role role;
    bool damaged, forgotten;
    bool
        running; /* it belongs to a sandbox that is running, and is neither listed nor the latest */
    struct changes changes; /* once loaded */
};

struct kept_runs {
    VECTOR_OF(struct kept);
};

/* record.c */
const char *kept_name(struct arena *arena, int64_t order, const char *id);
int64_t kept_order(const char *name);
const char *kept_id_in(const char *name);
/* Writes `run` into a directory. It is flushed only if the run has a layer or is a live sandbox's.
 * Leaves errno set. */
bool kept_write(const struct kept *kept, int directory);
/* Reads the record of a run, even a forgotten one. If it cannot be read, the run is `damaged`. */
struct kept kept_read(struct arena *arena, int runs, const char *name);
bool kept_refuse_damaged(struct kept *kept, struct error *error);
/* Returns the name of the last run up to this one that has a layer, or NULL. */
const char *kept_top(const struct kept *kept);
/* Returns the name of the first run of the chain that has a layer, or else this run's. */
const char *kept_bottom(const struct kept *kept);
/* Opens the bytes of the old or the new side of a change. */
int kept_open_bytes(const struct kept *kept, const struct change *change, const struct side *side);
/* Returns the root that a change's path is in, and sets `*relative` to the path below that root. */
enum root kept_locate(const struct kept *kept, const char *path, const char **relative);
const char *kept_host_path(const struct kept *kept, struct arena *arena, const char *path);

/* running.c */
/* Marks a live sandbox as running, until the returned descriptor is closed. */
int kept_mark_running(struct arena *arena, const char *sandbox_id, struct error *error);
bool kept_is_running(int runs, const char *sandbox_id);

/* catalog.c */
/* Opens "runs", "drafts" or "shown". */
int kept_store(struct arena *arena, const char *part, struct error *error);
/* Opens runs/ and locks it. */
int kept_lock_store(struct arena *arena, struct error *error);
/* Lists the names in runs/, the latest first. */
struct strings kept_names(struct arena *arena, int runs);
/* Lists every kept run, the latest first. It loads no changes and opens no run's directory. */
bool kept_list(struct arena *arena, struct kept_runs *runs, struct error *error);
/* Returns whether a subcommand without an ID could mean this run. `cwd` and `session` may each be
 * NULL. */
bool kept_is_of_cwd(const struct kept *kept, const char *cwd, const char *session);
/* Returns whether two runs are of the same workspace and session. */
bool kept_is_same_project(const struct kept *a, const struct kept *b);
/* Opens the directory of a run that has been read, and takes a shared lock. Returns false if the
 * run has been removed since. */
bool kept_lock(struct kept *kept, int runs);
/* Finds and locks a run. `id` is its id, a prefix of that, or LATEST for the last run of this
 * directory and session. If there is no such run, it returns true with `*found` false and the error
 * set. */
bool kept_open(struct kept *kept, struct arena *arena, const char *id, const char *session,
               bool *found, struct error *error);
/* Returns the id of the run that the sandbox of this name left when it last ended in this
 * directory, or NULL. */
const char *kept_id_of_sandbox(struct arena *arena, const char *name);
/* Like kept_open, and also loads the run's changes. */
bool kept_find(struct kept *kept, struct arena *arena, const char *id, const char *session,
               bool *found, struct error *error);

/* sum.c: adds up the steps of a locked run, and decides which paths are guarded in the project as
 * it is now. */
bool kept_load_changes(struct kept *kept, struct error *error);

/* forget.c. The first four need runs/ to be locked. */
/* Lists the names of all the runs that this one continues, the nearest first. */
struct strings kept_earlier_names(const struct kept *kept, int runs);
/* Marks a run as forgotten, so that it is no longer listed. `notes` gets a line for each file that
 * an unfinished apply had moved aside and that could not be put back. */
bool kept_forget(struct arena *arena, int runs, const char *name, struct strings *notes,
                 struct error *error);
/* Forgets all the runs that this one continues, and any other with its id. */
bool kept_forget_earlier(const struct kept *kept, int runs, struct strings *notes,
                         struct error *error);
/* Removes the forgotten runs that nothing needs. */
void kept_remove_unused(struct arena *arena, int runs);
/* Removes the drafts that a killed bx has left. */
void kept_sweep(struct arena *arena);
/* Renames a directory into drafts/, so that it disappears atomically, and then removes it. */
bool kept_remove_directory(struct arena *arena, int parent, const char *name);

/* migrate.c: moves the runs of version 1 of the store, if there is one, to version 2. */
bool kept_migrate(struct arena *arena, struct error *error);
