/* Copies files into a run's workspace before it starts, and keeps or copies them out afterwards. */
#pragma once

#include "backends/api/plan.h"
#include "cli/store/changes/base.h"
#include "cli/store/changes/step.h"

struct workspace_io {
    struct run_hooks hooks;
    const struct job *job;
    int input; /* the caller's standard input, if an archive comes from there */
    struct strings destinations;
    struct base base;
    struct step step;

    /* For the report. */
    bool has_kept;
    struct changes sum; /* of all the steps, if the job's result is captured */
    struct strings not_copied;
    struct error failure; /* why keeping or copying out failed, if the command had failed too */
};

/* Sets the job's hooks if its policy needs them. `from` names a kept run, or is NULL. On failure
 * the result has the error. Call workspace_io_close even then. */
bool workspace_io_open(struct workspace_io *io, struct job *job, const char *from,
                       struct result *result);
void workspace_io_close(struct workspace_io *io);
