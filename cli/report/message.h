/* bx's own messages. They go to standard error, with control characters escaped. */
#pragma once

#include "backends/api/result.h"

/* "bx: what failed: why", then the remedy on a line of its own. Returns bx's exit status for it. */
int message_error(const struct error *error);
/* Prints the result's error in the same way, and returns the result's exit status. */
int message_refusal(const struct result *result);
/* "bx: text", for progress and summaries. */
void message_note(const char *text);
/* Whether `result->error` says why the run ended. It does unless the command ended by itself. */
static inline bool result_has_message(const struct result *result)
{
    return result->status != STATUS_EXITED && result->status != STATUS_SIGNALED;
}
/* Prints what a finished run calls for, which is usually nothing. */
void message_result(const struct result *result, bool mention_changes);
void message_timings(const struct result *result);
/* Writes to standard output. Returns 0, or says why it could not and returns bx's exit status. */
int message_output(const char *text);
