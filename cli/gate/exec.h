/* The gate of a live sandbox. `bx start` passes it once for the grants, and stores what later
 * commands are to be judged by. Each of those passes it for itself. */
#pragma once

#include "backends/api/sandbox.h"
#include "cli/gate/gate.h"

#include <jansson.h>

/* gate_judge, for a request that has no command. */
bool gate_judge_start(struct gate *gate, struct result *result);
/* What the sandbox's record holds for gate_judge_exec. */
json_t *gate_export(const struct gate *gate);

/* Judges `gate->argv` and the options of `bx exec`. `exported` is from gate_export. It fills in the
 * command's directory and variables, and of the request's policy the limits of one command and what
 * a result reports. gate_admit follows. */
bool gate_judge_exec(struct gate *gate, const json_t *exported, const struct options *options,
                     struct command *command, struct result *result);
