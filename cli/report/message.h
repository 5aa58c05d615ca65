/* What bx itself says. It all goes to standard error, with control characters escaped. */
#pragma once

#include "backends/api/result.h"

/* "bx: what failed: why", then the remedy on a line of its own. Returns bx's exit status for it. */
int message_error(const struct error *error);
/* "bx: text", for progress and summaries. */
void message_note(const char *text);
/* The few lines, usually none, that a finished run calls for. */
void message_result(const struct result *result, bool mention_changes);
void message_timings(const struct result *result);
/* Writes to standard output. Returns 0, or says why it could not and returns bx's exit status. */
int message_output(const char *text);
