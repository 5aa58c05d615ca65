/* What the monitor tells a client of its command. */
#pragma once

#include "backends/base/pack.h"
#include "backends/runtime/jail/jail.h"

/* The `number` of the monitor's REPORT_STARTED. */
enum started_flags {
    STARTED_THROTTLED = 1, /* the monitor may stop it, to hold it to its CPU limit */
    STARTED_ON_JAIL_TERMINAL = 2,
    STARTED_EMULATED = 4, /* see `emulates_processor` in engine.h */
};

/* Packs what describes the sandbox, the denials, the notices and the traffic. */
struct packed outcome_write(const struct result *result, struct arena *arena);
bool outcome_read(struct packed packed, struct result *result, struct arena *arena);
/* Sets the status from a REPORT_FINISHED of the monitor's, and records the limits that were hit. */
void outcome_conclude(struct execution *execution, const struct message *finished,
                      struct result *result, struct arena *arena);
