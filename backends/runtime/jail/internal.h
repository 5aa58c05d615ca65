/* What the supervisor's files share. Private to this directory. */
#pragma once

#include "backends/runtime/jail/jail.h"

/* init.c: process 1 of the jail. */
_Noreturn void init_main(const struct jail *jail, int channel);

/* reports.c */
/* Takes one message. Returns false if the jail has failed. */
bool reports_receive_from_guest(struct jail *jail, struct result *result);

/* changes.c: counts what has changed in a workspace that is about to be thrown away. `layer` is the
 * overlay's upper directory, or with `whole` the copy of the workspace. */
uint64_t changes_count(const struct plan *plan, int layer, bool whole);
