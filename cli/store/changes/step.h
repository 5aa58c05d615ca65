/* A step: what one run changes on top of the project and of the kept run that it continues. */
#pragma once

#include "backends/api/sandbox_fs.h"
#include "cli/store/changes/chain.h"
#include "cli/store/changes/project.h"

/* A file that the command wrote and that is not kept. */
struct lost_file {
    struct side side;
    bool in_project;
    bool explained; /* it is a file that the step has removed or replaced, under a new name */
};

/* What is known of the moment when a live sandbox first wrote a path. From then on it no longer
 * saw the host's file. */
struct first_write {
    int64_t since_ns; /* it has seen whatever the host changed before this time */
    bool recorded;    /* if not, `since_ns` is only a lower bound */
    /* The host, just after that command. Each is 0 if it is not known. */
    uint64_t host_directory; /* the inode of the directory that the sandbox saw the path in */
    mode_t host_mode;
    bool was_new; /* the host did not have the path, and had not removed it either */
};

/* What a step of a live sandbox needs besides. Such a step begins where the last save ended, and
 * commands may be changing the files while it is compared. */
struct live_step {
    struct first_write (*first_write)(const struct live_step *live, enum root root,
                                      const char *relative);
    /* Stores the bytes of a changed file, and completes its new side. */
    bool (*store)(struct live_step *live, struct change *change, int file, struct error *error);
    const struct changes *first_baseline; /* what bx itself has put in the layers */
    struct chain *sealed;                 /* the step's chain without the checkpoint */
    const char *pool;                     /* the run that has the checkpoint's bytes */
    uint64_t pool_bytes;
    struct index applied; /* see chain_open_applied */
    /* The paths that bx has just brought up to date. An old side is the host's file, and a new side
     * the layer's. */
    struct changes followed;
    int64_t began_ns; /* a file that changes from now on gets no earlier time */
    /* When the last command began: as `first_write` knows it, and by now. */
    int64_t last_known_command_ns;
    const _Atomic int64_t *last_command_ns;
    int64_t oldest_command_ns; /* the start of the oldest that is waited for, or INT64_MAX */
    bool thorough;             /* compare the bytes even of files whose times are unchanged */

    struct changes seen; /* the next step's baseline */
    bool disturbed;      /* names changed meanwhile, so a renamed file may have been missed */
};

struct step {
    struct kept kept;    /* its `changes` are this step's entries */
    struct chain *chain; /* below it; may be empty */
    bool follows_latest; /* it is to be put on top of steps that end while it runs */
    struct result *result;
    struct live_step *live; /* or NULL */

    /* Where the command's writes land. A descriptor is -1 if there is no such directory. */
    int layers[ROOTS];
    struct step_tree {
        const struct plan_mount *mount;
        bool is_copy; /* a copy, rather than an overlay's upper directory */
    } trees[ROOTS];
    /* The `new` sides are the layers as bx left them. For a copy, the `old` sides are the host's
     * files. */
    struct changes baseline;
    /* The host's git index as the command found it, or -1, and its path. */
    int git_index;
    const char *git_index_path;
    struct side git_index_was;

    struct changes own;      /* what it changed, with the old side as the command found it */
    struct strings left_out; /* each says what, and why */
    struct {
        VECTOR_OF(struct lost_file);
    } lost;
};

/* baseline.c: call this before anything is copied in, and step_close afterwards. */
void step_begin(struct step *step, const struct sandbox_fs *fs);
void step_close(struct step *step);

/* compare.c: fills in the entries. Unless the step is live, every process must have ended. */
bool step_compare(struct step *step, const struct sandbox_fs *fs, struct error *error);

/* unkept.c */
/* Reports a path in the project that cannot be kept. */
void step_leave_out(struct step *step, const char *path, const char *why);
/* Reports the attributes of a kept file that are lost. */
void step_note_attributes(struct step *step, const char *path, const struct side *side, int file);
/* Reports what the command wrote outside the project. */
void step_note_other_writes(struct step *step, const struct sandbox_fs *fs);
/* Holds back the deletions whose bytes may have gone into something that is not kept. */
void step_hold_back_deletions(struct step *step);

/* commit.c */
/* Decides which of the step's changes are guarded. */
void step_classify_guards(struct step *step, const struct sandbox_fs *fs);
/* Copies the old bytes of modified files into numbered files in `directory`, counting up from
 * `*count`. Those sides then have a NULL `run`. */
void step_keep_old_bytes(struct step *step, int directory, uint64_t *count);
/* The same for the new bytes of the files that cannot be read in a layer. Leaves errno set. */
bool step_keep_locked_bytes(struct step *step, const struct writer *writer, int draft,
                            uint64_t *count);
/* Renames a draft with the step's layer, which is open in `kept`, into the store. It is ordered by
 * `order`, if the runs below it allow that. */
bool step_publish(struct step *step, int drafts, const char *draft_name, int64_t order,
                  struct error *error);
/* Compares, and stores the step as a kept run, whose directory is then open in `kept`. */
bool step_finish(struct step *step, const struct sandbox_fs *fs, struct error *error);
