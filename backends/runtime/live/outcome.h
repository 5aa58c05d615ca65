/* A command's result on its way from the monitor to the client. */
#pragma once

#include "backends/base/pack.h"
#include "backends/runtime/jail/jail.h"

/* Packs what describes the sandbox, the denials, the notices and the traffic. */
struct packed outcome_write(const struct result *result, struct arena *arena);
bool outcome_read(struct packed packed, struct result *result, struct arena *arena);
/* Sets the status from a REPORT_FINISHED of the monitor's, and records the limits that were hit. */
void outcome_conclude(struct execution *execution, const struct message *finished,
                      struct result *result, struct arena *arena);
