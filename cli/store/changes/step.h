/* A step: what one run changes on top of the project and of the kept run that it continues. */
#pragma once

#include "backends/api/sandbox_fs.h"
#include "cli/store/changes/chain.h"
#include "cli/store/changes/project.h"

/* A file of the command's that is not kept. */
struct lost_file {
    struct side side;
    bool in_project;
    bool explained; /* it is a file that the step has removed or replaced, under a new name */
};

struct step {
    struct kept kept;    /* its `changes` are this step's entries */
    struct chain *chain; /* below it; may be empty */
    bool follows_latest; /* it is to add up with steps that end while it runs */
    struct result *result;

    /* Where the command's writes land. A descriptor is -1 if there is no such directory. */
    int layers[ROOTS];
    struct step_tree {
        const struct plan_mount *mount;
        bool is_copy; /* a copy, rather than an overlay's upper directory */
    } trees[ROOTS];
    /* The layers as bx left them on the `new` side; in a copy, the host on the `old` side. */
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

/* baseline.c: before anything is copied in. step_close must follow. */
void step_begin(struct step *step, const struct sandbox_fs *fs);
void step_close(struct step *step);

/* compare.c: once every process is gone, fills in the entries. */
bool step_compare(struct step *step, const struct sandbox_fs *fs, struct error *error);

/* unkept.c */
/* Names a path in the project that cannot be kept. */
void step_leave_out(struct step *step, const char *path, const char *why);
/* Names what is not kept of a file that otherwise is. */
void step_note_attributes(struct step *step, const char *path, const struct side *side, int file);
/* Names what the command wrote outside the project. */
void step_note_other_writes(struct step *step, const struct sandbox_fs *fs);
/* Holds back the deletions whose bytes may have gone into something that is not kept. */
void step_hold_back_deletions(struct step *step);

/* commit.c: compares, and stores the step as a kept run, whose directory is then open in `kept`. */
bool step_finish(struct step *step, const struct sandbox_fs *fs, struct error *error);
