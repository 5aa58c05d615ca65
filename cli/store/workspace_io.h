/* All that is carried into a run's workspace before it starts, and out of it afterwards. */
#pragma once

#include "backends/api/backend.h"
#include "cli/store/changes/base.h"
#include "cli/store/changes/step.h"

struct workspace_io {
    struct run_hooks hooks;
    const struct job *job;
    int input; /* the caller's, if an archive comes from there */
    struct strings destinations;
    struct base base;
    struct step step;

    /* For the report. */
    bool has_kept;
    struct changes sum; /* of all the steps, if the job's result is captured */
    struct strings not_copied;
    struct error failure; /* of carrying something out, after a command that had failed itself */
};

/* Gives the job a stagehand if its policy needs one. `from` names a kept run, or is NULL. On false
 * the result has the error. workspace_io_close must follow even then. */
bool workspace_io_open(struct workspace_io *io, struct job *job, const char *from,
                       struct result *result);
void workspace_io_close(struct workspace_io *io);
