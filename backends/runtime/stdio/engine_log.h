/* Keeps what an engine prints, so that bx can quote it if the engine fails. */
#pragma once

#include "backends/runtime/stdio/output.h"

struct engine_log {
    struct output output;
    int inner; /* the engine's end of the pipe, until it has been sent there */
};

/* Makes `log` safe to poll and to close. */
void engine_log_init(struct engine_log *log, struct arena *arena);
bool engine_log_open(struct engine_log *log, struct error *error);
/* Reads from a copy of `source`, which must not block, in place of the pipe. */
void engine_log_redirect(struct engine_log *log, int source);
/* Returns the text so far, without white space at its ends. */
const char *engine_log_text(struct engine_log *log);
void engine_log_close(struct engine_log *log);
