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

struct step {
    struct kept kept;    /* its `changes` are this step's entries */
    struct chain *chain; /* below it; may be empty */
    bool follows_latest; /* it is to be put on top of steps that end while it runs */
    struct result *result;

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

/* compare.c: fills in the entries. Call it once every process of the sandbox has ended. */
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

/* commit.c: compares, and stores the step as a kept run, whose directory is then open in `kept`. */
bool step_finish(struct step *step, const struct sandbox_fs *fs, struct error *error);
