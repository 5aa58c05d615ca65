/* Saves the changes of a live sandbox while it runs. These are its runs in the store of
 * changes/kept.h, each on top of the one before:
 *
 *     the run of --from
 *     sealed steps       one for each snapshot or apply: ordinary layers, which never change
 *     the pool           no layer, but numbered files with the bytes of the two below
 *     the bulk           an index of the changes since the last sealed step, if they are many
 *     the checkpoint     an index of the changes since then
 *
 * A save adds the changed files to the pool, renames a new checkpoint into the store, and removes
 * the previous one and the bytes that only that needed. So there is a complete checkpoint at every
 * moment. It has the sandbox's id, and is hidden while the sandbox runs. If the sandbox is killed,
 * it is an ordinary kept run. Otherwise it is sealed at the end, and that step takes its place.
 *
 * The monitor calls only the functions of checkpoints.c. The others run in its workers, one at a
 * time. */
#pragma once

#include "backends/api/live.h"
#include "cli/store/changes/base.h"
#include "cli/store/checkpoint/written.h"

enum { RUN_NAME_SIZE = 40 };

/* What a save leaves for the next. A run's name is "" if there is no such run. */
struct saved {
    char parent[RUN_NAME_SIZE]; /* the last sealed step, or else the run of --from */
    char pool[RUN_NAME_SIZE], bulk[RUN_NAME_SIZE], checkpoint[RUN_NAME_SIZE];
    uint64_t pool_bytes, changes;
    int64_t applied_ns; /* chain_last_applied, when `changes` was counted */
    uint64_t jobs;      /* see `checkpoints.jobs_counted` */
    bool quiet;         /* nothing was running that could write later */
    bool has_baseline, has_provisional;
    bool worth_keeping;
};

/* In memory that the monitor shares with its workers. A worker fills in the state that is not
 * current, sets `pending`, and renames its checkpoint into the store. If it is killed before it has
 * switched, the next one looks whether that checkpoint is there. */
struct shared_saves {
    struct saved states[2];
    _Atomic int current;
    _Atomic bool pending;
    _Atomic int64_t last_command_ns;
    _Atomic bool has_followed; /* names have changed since the monitor last noted them */
    int64_t followed_ns; /* the clean files have followed all that the host changed before then */
    /* Except for some, which a running command or process has kept from counting as the host's. */
    _Atomic bool follows_later;
    bool has_leftovers; /* an earlier checkpoint was being read, and could not be removed */
    uint64_t blobs;     /* the highest number in any pool */
    char failure[512];  /* of the last save, or "" */
};

struct checkpoints {
    struct shared_saves *shared; /* NULL if the sandbox keeps no changes */
    int baselines[2];            /* for each state, an index of the layers as that save saw them */
    int clock, running_mark;
    const struct step *first; /* as step_begin left it */
    struct base *base;
    struct project project;

    struct written written;
    struct {
        VECTOR_OF(struct writing_job {
            uint64_t key;
            int64_t began_ns;
            bool is_sent;
            bool detached;
        });
    } jobs;
    uint64_t jobs_counted; /* how often a job that may write has begun or ended */
    int64_t busy_since_ns; /* the start of the first command that may have left a process */
    int64_t last_command_ns;
    int64_t current_ns; /* the start of the last command that saw all of the host as it was */
};

/* checkpoints.c. `first` and `base` must outlive it. Call checkpoints_close even if this fails. */
bool checkpoints_open(struct checkpoints *checkpoints, const struct step *first, struct base *base,
                      const struct sandbox_fs *fs, struct error *error);
void checkpoints_job_begins(struct checkpoints *checkpoints, const struct live_job *job);
void checkpoints_job_is_sent(struct checkpoints *checkpoints, uint64_t key, bool detached,
                             bool sees_old_files);
/* Returns whether the job has written over a file of the host's for the first time. */
bool checkpoints_job_ends(struct checkpoints *checkpoints, uint64_t key);
/* Forgets the runs that only the running sandbox needed. With `keep_last`, its last sealed step
 * stays, and otherwise nothing but its snapshots. */
void checkpoints_forget(const struct checkpoints *checkpoints, bool keep_last);
/* Forgets the step that was sealed for its end, since it goes on after all. */
void checkpoints_reopen(const struct checkpoints *checkpoints);
/* From now on, the runs that it has left are ordinary ones. */
void checkpoints_close(struct checkpoints *checkpoints);

/* save.c. If `step` is not NULL, it gets the checkpoint's name and what was left out, and there is
 * then always a checkpoint. A `thorough` save compares every file, and tries again if files were
 * changing. */
bool checkpoints_save(const struct checkpoints *checkpoints, const struct live_view *view,
                      bool thorough, struct step *step, struct error *error);
/* Returns the number of changes, and stores nothing. */
uint64_t checkpoints_count(const struct checkpoints *checkpoints, const struct live_view *view);

/* follow.c: the hook `follow`. */
bool checkpoints_follow(const struct checkpoints *checkpoints, const struct live_view *view,
                        struct live_follow *follow, struct error *error);

/* seal.c: saves, and stores the changes since the last sealed step as the next. `step` gets that
 * run and what was left out. If there are no changes, ROLE_APPLY gives the checkpoint's `name`, and
 * ROLE_RUN none. The notices go to `result`. With ROLE_RUN the sandbox is ending, and does not go
 * on from that step. */
bool checkpoints_seal(const struct checkpoints *checkpoints, const struct live_view *view,
                      enum kept_role role, const char *status, struct step *step,
                      struct result *result, struct error *error);
