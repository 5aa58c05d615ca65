/* Copies files into a run's workspace before it starts, and keeps or copies them out afterwards. */
#pragma once

#include "backends/api/sandbox.h"
#include "cli/store/changes/base.h"
#include "cli/store/changes/step.h"
#include "cli/store/transfer.h"

struct workspace_io {
    struct run_hooks hooks;
    struct arena *arena;
    const struct policy *policy;
    const struct command *command; /* NULL in a live sandbox, which saves its files itself */
    int input;                     /* the caller's standard input, if an archive comes from there */
    struct strings destinations;
    struct base base;
    struct step step;

    /* For the report. */
    bool has_kept;
    struct changes sum; /* of all the steps, if the command's output is captured */
    struct out_run copied;
    struct error failure; /* why keeping or copying out failed, if the command had failed too */
};

/* Returns one that is safe to report and to close. */
struct workspace_io workspace_io_closed(void);
/* Sets the sandbox's hooks and the plan's layers, if the policy needs them. `from` names a kept
 * run, or is NULL. On failure the result has the error. Call workspace_io_close even then. */
bool workspace_io_open(struct workspace_io *io, struct plan *plan, struct sandbox_options *options,
                       const char *from, struct result *result);
/* Does --copy-out. A failure goes to the result. Returns false if one was for lack of space. */
bool workspace_io_copy_out(struct workspace_io *io, const struct sandbox_fs *fs,
                           struct result *result);
void workspace_io_close(struct workspace_io *io);
