/* Kept runs: what a command changed in its workspace, until that is applied or discarded.
 *
 * Each is a directory $XDG_STATE_HOME/bx/changes/v1/ID, which appears whole:
 *
 *     run        where, when and what ran
 *     changes    one entry for each path, parents before what is in them
 *     1, 2, ...  the bytes of files, by the numbers in the entries
 *     applying   exists from the first write of an apply until its last
 *
 * `run` and `changes` are fields that each end in a NUL, since a path may hold any other byte. */
#pragma once

#include "backends/stage.h"
#include "cli/store/files/item.h"

#define KEPT_STORE "changes/v1"
#define LATEST "latest"

/* A path as it was on the host, or as the command left it. */
struct side {
    mode_t mode; /* 0 where there is nothing */
    uint64_t size, inode, links;
    int64_t changed_ns, modified_ns;
    uint64_t blob;    /* 0 where no bytes are kept */
    const char *link; /* of a symbolic link */
};

enum guard { GUARD_NONE, GUARD_RUNS_CODE, GUARD_HIDDEN };

struct change {
    const char *path;
    struct side old, new;
    enum guard guard;
    bool stale; /* the host's changed while the command ran, so `old` is not what that saw */
};

struct changes {
    VECTOR_OF(struct change);
};

struct kept {
    struct arena *arena;
    int directory;
    const char *id, *workspace, *cwd, *session, *command, *status;
    int64_t started_ns;
    bool damaged;
    struct strings ancestors; /* the runs that it continues, whose changes it includes */
    struct tally {
        uint64_t added, modified, deleted, guarded;
    } tally;
    struct changes changes; /* once loaded */
};

struct kept_runs {
    VECTOR_OF(struct kept);
};

/* change.c */
struct side side_of(struct arena *arena, int parent, const char *name);
/* Whether it is still the same file, untouched. */
bool side_is_intact(const struct side *then, const struct side *now);
/* Whether two regular files, or two links, hold the same. A descriptor may be -1. */
bool same_bytes(int a, int b);
/* "added", "modified" or "deleted"; NULL for a directory that is listed only so as to be unlocked.
 */
const char *change_kind(const struct change *change);
const char *guard_name(enum guard guard);
struct tally changes_tally(const struct changes *changes);
/* "3 changes (2 added, 1 deleted)". */
const char *tally_text(struct arena *arena, const struct tally *tally);
void changes_sort(struct changes *changes);
struct change *changes_find(const struct changes *changes, const char *path);
/* Whether a change is one of these paths, or below one. Without paths, all are. */
bool change_is_among(const struct change *change, const struct strings *paths);

/* record.c */
int kept_store(struct arena *arena, struct error *error);
/* Writes `run` and `changes` into the run's directory. */
bool kept_write(struct kept *kept, struct error *error);
bool kept_load_changes(struct kept *kept, struct error *error);
int kept_open_blob(const struct kept *kept, uint64_t blob);
/* Every kept run, the latest first, without its changes or its directory. */
bool kept_list(struct arena *arena, struct kept_runs *runs, struct error *error);
/* By its id or the start of one; or with LATEST, the last of this directory and session. Opens its
 * directory and loads its changes. `*found` is false, with the error set, if there is just none. */
bool kept_find(struct kept *kept, struct arena *arena, const char *id, const char *session,
               bool *found, struct error *error);
bool kept_remove(struct arena *arena, const char *id, struct error *error);
/* Removes what a run that was killed had begun to keep. */
void kept_sweep(struct arena *arena);

/* collect.c */
struct collector {
    struct kept *kept;
    const struct kept *parent; /* or NULL */
    struct changes baseline;   /* the layer as bx left it, on the `new` side */
    struct strings left_out;   /* each says what, and why */
};
/* Before anything is put in the workspace. */
void collect_begin(struct collector *collector, const struct stage *stage);
bool collect_finish(struct collector *collector, const struct stage *stage, struct error *error);

/* guard.c: whether a change to this path in a project needs a second look. */
enum guard guard_by_name(const char *path);
/* The same with all that the view knows, for any path on the host. `top` is the workspace, or -1.
 */
enum guard guard_of_path(const struct view *view, int top, const char *host_path, bool directory);
enum guard guard_of(const struct stage *stage, const struct change *change);
bool is_in_git_directory(const char *path);
/* Whether two versions of git's index differ only in the times and inodes that it caches. */
bool same_git_index(int a, int b);

/* conflict.c */
enum standing { STANDING_PENDING, STANDING_DONE, STANDING_CONFLICT };
/* How the project stands to one change now. `resuming` allows for what a killed apply leaves. */
enum standing change_standing(const struct kept *kept, int project, const struct change *change,
                              bool resuming);
int kept_open_project(const struct kept *kept, struct error *error);
bool kept_is_being_applied(const struct kept *kept);

/* enact.c: makes the listed changes below `root`. */
struct enactment {
    const struct kept *kept;
    int root;
    struct placing placing;
    bool on_host; /* looks again before each step, and gives each file its predecessor's owner */
};
bool enact(const struct enactment *enactment, const struct changes *changes, struct error *error);

/* apply.c */
struct application {
    struct strings paths; /* relative to the workspace; none for all */
    bool include_guarded;
    /* Filled in. */
    struct changes applied, conflicts, held_back;
    size_t remaining;
};
bool kept_apply(struct kept *kept, struct application *application, struct error *error);

/* patch.c */
enum patch_style {
    PATCH_EXACT,    /* for `git apply`; a file with control characters is given as binary */
    PATCH_READABLE, /* for eyes: every file that can be is text */
    PATCH_STAT,
};
/* Calls `line` with each line, its newline included. It returns false to stop early. */
struct patch_request {
    enum patch_style style;
    struct strings paths;
    bool include_guarded; /* in an exact patch; otherwise they are comments there */
    bool (*line)(void *context, const char *bytes, size_t length);
    void *context;
};
bool kept_patch(const struct kept *kept, const struct patch_request *request, struct error *error);
