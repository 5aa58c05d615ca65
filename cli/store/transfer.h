/* --copy-in and --copy-out. */
#pragma once

#include "backends/api/sandbox_fs.h"

/* Fills the workspace. `input` is what "-" stands for. */
bool transfer_in(const struct sandbox_fs *fs, const char *source, int input, struct error *error);

/* Checks a destination before the run. Returns its real path, or NULL. */
const char *transfer_destination(const struct plan *plan, const char *named, struct error *error);

/* What all the copies out of one run share. */
struct out_run {
    struct timespec command_began;
    struct strings left_out; /* a line for each file that was not copied to its name */
    bool ends_live_sandbox;
    bool lacked_room; /* a file could not be written for that reason */
    void *own_files;  /* a tsearch(3) tree of the host's files that the copies have touched */
};

/* Must come just before the command starts. */
void transfer_out_begin(struct out_run *run);
bool transfer_out(const struct sandbox_fs *fs, const char *path, const char *destination,
                  struct out_run *run, struct error *error);
/* Must follow the last transfer_out. */
void transfer_out_finish(struct out_run *run);
