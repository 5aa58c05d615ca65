/* One save of a live sandbox. Private to this directory.
 *
 *     state.c     takes over from the last save, and hands over to the next
 *     save.c      compares the files, and works out the new entries
 *     pool.c      stores their bytes, and removes those that are no longer needed
 *     publish.c   stores the entries as a checkpoint
 *     seal.c      stores them as an ordinary step
 */
#pragma once

#include "cli/store/checkpoint/checkpoints.h"

struct save {
    struct live_step live;
    struct step step; /* its changes are those since the last save */
    const struct checkpoints *checkpoints;
    const struct live_view *view;
    struct arena *arena;
    struct saved state;
    int runs;

    /* A run's `name` is NULL if there is none. */
    struct kept parent, pool, bulk, checkpoint;
    struct chain sealed; /* up to `parent` */
    struct chain whole;  /* up to `checkpoint` */

    /* The entries since the last sealed step, once they are loaded; and those of them that are not
     * as the bulk has them. */
    struct changes entries, recent;
    bool loaded, bulk_is_outdated;
    struct tally tally; /* of all that has not been applied */

    bool only_counts;
    bool torn; /* a file changed while it was copied */
    size_t stored;
};

/* checkpoints.c */
/* Returns whether a command that is waited for has been sent, and has not ended. */
bool checkpoints_have_command(const struct checkpoints *checkpoints);
/* Returns when the first of those began, or INT64_MAX. */
int64_t checkpoints_oldest_command(const struct checkpoints *checkpoints);
/* Returns what is known of the sandbox's first write to a path. */
struct first_write checkpoints_first_write(const struct checkpoints *checkpoints, enum root root,
                                           const char *relative);

/* state.c */
/* Waits for any other save, up to `patience_us`. Returns a descriptor that holds the lock, or -1.
 */
int saves_lock(const struct checkpoints *checkpoints, int64_t patience_us, struct error *error);
/* Waits, up to `patience_us`, until a save would not have to wait for the store. */
bool saves_await_store(int64_t patience_us, struct error *error);
/* Call save_close even if this fails. */
bool save_open(struct save *save, const struct checkpoints *checkpoints,
               const struct live_view *view, struct result *result, struct error *error);
void save_close(struct save *save);
#define auto_save __attribute__((cleanup(save_close))) struct save
/* Makes a sealed step the parent, with nothing on top. It takes over the run's directory. */
bool save_continue_from(struct save *save, struct kept *sealed, struct error *error);
void save_name_run(char name[RUN_NAME_SIZE], const char *run);
/* Writes down `state` and the new baseline. They count once save_commit_state is called, or once
 * the state's checkpoint is in the store. */
bool save_prepare_state(struct save *save, struct error *error);
void save_commit_state(const struct save *save);

/* save.c */
struct save_options {
    bool thorough;           /* see checkpoints_save */
    bool wanted;             /* it makes a checkpoint even if there is nothing in it */
    struct changes followed; /* as in a live_step */
};
/* Compares and stores. The lock must be held. The save stays open. */
bool save_make(struct save *save, const struct checkpoints *checkpoints,
               const struct live_view *view, struct save_options options, struct result *result,
               struct error *error);
/* Fills in `entries` and the tally, unless that has been done. */
bool save_load_entries(struct save *save, struct error *error);
/* Notes how a save has ended, for `bx ls`. Returns `succeeded`. */
bool saves_note_outcome(const struct checkpoints *checkpoints, bool succeeded,
                        const struct error *error);

/* pool.c */
bool pool_require(struct save *save, struct error *error);
bool pool_store(struct live_step *live, struct change *change, int file, struct error *error);
/* Stores the old bytes of the new changes, and flushes all that this save has added. */
bool pool_finish(struct save *save, struct error *error);
/* Forgets the earlier checkpoints, and removes the bytes that neither they nor `entries` need. */
void pool_collect(struct save *save);
/* Removes what this save has added, after it has failed. */
void pool_roll_back(const struct save *save, uint64_t first_blob);

/* publish.c */
/* Returns a step for a new run of the sandbox, on top of a chain. */
struct step save_new_step(struct save *save, struct chain *below, enum kept_role role);
/* Returns an order for a new run, which is above all of the sandbox's so far. */
int64_t save_next_order(const struct save *save);
/* Stores a run that has at most an index. Its directory is then open and locked. */
bool save_publish_index(struct step *step, int64_t order, struct error *error);
/* Stores `entries` as the new checkpoint, and commits the state. */
bool save_publish(struct save *save, struct error *error);
