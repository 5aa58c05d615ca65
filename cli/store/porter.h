/* All that is carried into a run's workspace before it starts, and out of it afterwards. */
#pragma once

#include "backends/backend.h"
#include "cli/store/changes/kept.h"

struct porter {
    struct stagehand hand;
    const struct job *job;
    int input; /* the caller's, if an archive comes from there */
    struct strings destinations;
    struct kept kept, parent;
    struct collector collector;

    /* For the report. */
    bool has_kept;
    struct strings not_copied;
    struct error failure; /* of carrying something out, after a command that had failed itself */
};

/* Gives the job a stagehand if its policy needs one. `from` names a kept run, or is NULL.
 * porter_close must follow even if this fails. */
bool porter_open(struct porter *porter, struct job *job, const char *from, struct error *error);
void porter_close(struct porter *porter);
